"""Selects the outputs in a results directory, which also has inputs and reconstructions."""

from dataclasses import replace

from ganbound.candidates.cyclegan_results import Visuals, find_visuals
from ganbound.errors import InputError
from ganbound.generation.set_features import SetFeatureExtractor, SetFeatures
from ganbound.images.matching import format_examples
from ganbound.images.sources import ImageSource
from ganbound.metrics.pixel_features import PixelFeatureScaler
from ganbound.progress import Progress
from ganbound.schemas.comparison_results import PIXEL_FEATURES

_DIRECTION_SAMPLE_SIZE = 64


def select_outputs(
    generated: ImageSource, real: SetFeatures, extractor: SetFeatureExtractor
) -> tuple[ImageSource, list[str]]:
    """Return the images of `generated` to compare with `real`, and a note if they are a subset.

    Raises:
        InputError: `generated` contains several results directories.
    """
    all_visuals = [visuals for rows in find_visuals(generated).values() for visuals in rows]
    if not all_visuals:
        return generated, []
    if len(directories := sorted({visuals.directory or "." for visuals in all_visuals})) > 1:
        raise InputError(
            f"{generated.label} contains {len(directories)} results directories: "
            f"{format_examples(directories)}. Pass one of them."
        )
    selected = all_visuals[0]
    if len(all_visuals) > 1:
        # The direction is inferred from the inputs, so the quality of the outputs cannot bias it.
        selected = max(all_visuals, key=lambda v: _compute_input_distance(v, real, extractor))
    note = (
        f"Of the {len(generated.names)} images in {generated.label}, only the "
        f"{len(selected.output_files)} outputs with the role {selected.output_role} are compared."
    )
    if other_roles := [v.output_role for v in all_visuals if v is not selected]:
        note += f" To compare {' or '.join(other_roles)}, pass a directory with only those files."
    return generated.select_images(selected.output_files), [note]


def _compute_input_distance(
    visuals: Visuals, real: SetFeatures, extractor: SetFeatureExtractor
) -> float:
    """Return the distance between the mean pixel features of `visuals.inputs` and of `real`."""
    pixel_extractor = replace(extractor, max_image_count=_DIRECTION_SAMPLE_SIZE, encoders={})
    inputs = pixel_extractor.extract_features(visuals.inputs, Progress())
    scaler = PixelFeatureScaler.fit(real.features[PIXEL_FEATURES].features)
    return float(scaler(inputs.features[PIXEL_FEATURES].features).mean(0).norm())
