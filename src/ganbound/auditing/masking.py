"""`audit --mask`: candidates are ranked by their outputs within the inputs' masks."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ganbound.candidates.translations import Translation
from ganbound.evaluation.cached_outputs import CachedOutputs
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.inspection import inspect_candidate
from ganbound.formats.pixels import Pixels
from ganbound.images.conversion import to_pixels
from ganbound.images.masks import MaskSet
from ganbound.images.resizing import resize_pixels

# Its outputs are patches of target images, so they fit the target set.
_BACKGROUND_REFERENCE = "nearest_patch"


class MaskedMeasurement:
    """Gives all candidates one background outside the masks, so that only the inside differs.

    The target images have no masks, so the scores that compare sets require whole images.
    """

    def __init__(self, evaluation: EvaluationSet, masks: MaskSet) -> None:
        self._evaluation, self._masks = evaluation, masks
        # By input name, the mask and the background at the size of the evaluation.
        self._layers: dict[str, tuple[Pixels, Pixels]] = {}
        self._lock = threading.Lock()

    def measure_candidate(
        self, load_translation: Callable[[], Translation], on_progress: Callable[[float], None]
    ) -> CachedOutputs:
        """Flaws and image scores are those of whole outputs: a background would hide a copy."""
        evaluation = self._evaluation
        whole = evaluation.measure_candidate(load_translation, lambda f: on_progress(f / 2))
        if inspect_candidate(evaluation, "", whole).result.flaw:
            return whole
        masked = evaluation.measure_candidate(
            lambda: self._mask_translation(load_translation()), lambda f: on_progress((1 + f) / 2)
        )
        has_same_images = masked.metadata.names == whole.metadata.names
        if not (whole.statistics and masked.statistics and has_same_images):
            return masked
        images = masked.statistics.images
        statistics = replace(
            masked.statistics,
            images=replace(images, error_terms=whole.statistics.images.error_terms),
            # A defect of the background, or one outside the mask, is in only one of the two.
            defect_amplitudes=masked.statistics.defect_amplitudes.minimum(
                whole.statistics.defect_amplitudes
            ),
        )
        return replace(whole, crops=masked.crops, statistics=statistics)

    def _mask_translation(self, translation: Translation) -> Translation:
        def translate_image(name: str, read_input: Callable[[], Pixels]) -> Pixels:
            output = resize_pixels(translation(name, read_input), *self._evaluation.shapes[name])
            with self._lock:
                if name not in self._layers:
                    self._layers[name] = self._create_layers(name, read_input())
            return np.where(self._layers[name][0], output, self._layers[name][1]).astype(np.float32)

        return translate_image

    def _create_layers(self, name: str, image: Pixels) -> tuple[Pixels, Pixels]:
        estimator, shape = self._evaluation.run_estimator, self._evaluation.shapes[name]
        predictions = estimator.predict_outputs([estimator.scale_input(image)])
        background = to_pixels(predictions.outputs[_BACKGROUND_REFERENCE][0].half())
        if (mask := self._masks.read_mask(name, image.shape)) is None:
            return np.zeros((*shape, 1), bool), background
        return resize_pixels(mask, *shape) >= 0.5, background
