"""Differences in how two image sets are stored, which the metrics would attribute to the model."""

from ganbound.errors import InputError
from ganbound.generation.set_features import SetFeatures
from ganbound.images.sources import ImageSource

# Generated images that are this many times as elongated as the real ones consist of panels.
_MIN_CONCATENATION_FACTOR = 1.9
# A greater factor between the two aspect ratios is noted.
_MAX_ASPECT_RATIO_FACTOR = 1.2
_JPEG_SUFFIXES = ".jpg", ".jpeg"


def check_aspect_ratios(real: SetFeatures, generated: SetFeatures) -> list[str]:
    """Raise `InputError` for files with several panels, and return a note for other differences.

    Square outputs are never refused, since many models stretch their inputs to a square.
    """
    description = (
        f"The images in {generated.label} have the aspect ratio "
        f"{_format_aspect_ratio(generated.aspect_ratio)} (width:height), and those in {real.label} "
        f"{_format_aspect_ratio(real.aspect_ratio)}."
    )
    factor = _get_elongation(generated.aspect_ratio / real.aspect_ratio)
    is_more_elongated = _get_elongation(generated.aspect_ratio) > _get_elongation(real.aspect_ratio)
    if factor >= _MIN_CONCATENATION_FACTOR and is_more_elongated:
        raise InputError(
            f"{description} If each file has several panels, save the output panel alone, or pass "
            "DIRECTORY:right for two side by side. Otherwise crop both sets to one shape."
        )
    if factor > _MAX_ASPECT_RATIO_FACTOR:
        return [f"{description} Both are stretched to a square, which may separate the sets."]
    return []


def find_only_jpeg_set(real: ImageSource, generated: ImageSource) -> str | None:
    """Return "real" or "generated" if both sets are files, and only that one is mostly JPEG."""
    if real.path is None or generated.path is None or _is_jpeg(real) == _is_jpeg(generated):
        return None
    return "real" if _is_jpeg(real) else "generated"


def _is_jpeg(images: ImageSource) -> bool:
    jpeg_count = sum(name.lower().endswith(_JPEG_SUFFIXES) for name in images.names)
    return 2 * jpeg_count > len(images.names)


def _get_elongation(aspect_ratio: float) -> float:
    return max(aspect_ratio, 1 / aspect_ratio)


def _format_aspect_ratio(aspect_ratio: float) -> str:
    return f"{aspect_ratio:.3g}:1" if aspect_ratio >= 1 else f"1:{1 / aspect_ratio:.3g}"
