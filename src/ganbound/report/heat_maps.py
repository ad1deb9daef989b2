"""Heat maps and overlays as image files."""

from pathlib import Path

from ganbound.evaluation.image_scoring import ScoredImage
from ganbound.formats.codec import encode_image
from ganbound.formats.pixels import Pixels
from ganbound.images.matching import strip_extension


def write_heat_map(directory: Path, scored: ScoredImage) -> Path:
    return write_picture(directory, scored.result.image, scored.render_heat_map())


def write_picture(directory: Path, input_name: str, pixels: Pixels) -> Path:
    """Write `pixels` under the input's relative path, and return the file's path.

    The write is not atomic: `result.json`, which follows the last one, marks them complete.
    """
    suffix, content = encode_image(pixels)
    path = directory / (strip_extension(input_name) + suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
