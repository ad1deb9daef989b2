"""Collects the stream of scored images: rows, pictures, heat maps and curves."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ganbound.evaluation.image_scoring import ScoredImage
from ganbound.report.gallery import GalleryBuilder
from ganbound.report.heat_maps import write_heat_map
from ganbound.runs.output_directory import OutputDirectory
from ganbound.schemas.rows import CandidateResult, ImageEstimateCurves
from ganbound.schemas.validation_results import Calibration
from ganbound.storage.run_directory import HEAT_MAP_DIRECTORY
from ganbound.validation.calibration import apply_calibration


class ScoreCollector:
    """With `output`, heat maps are staged there. Without it they are kept as arrays."""

    def __init__(
        self,
        output: OutputDirectory | None,
        calibration: Calibration | None,
        curve_candidates: Sequence[CandidateResult],
    ) -> None:
        self._output, self._calibration = output, calibration
        self._curve_candidates = curve_candidates
        self.gallery_builder = GalleryBuilder(include_pictures=output is not None)
        # Both by image name.
        self.heat_maps: dict[str, Any] = {}
        self._curve_estimates: dict[str, list[float | None]] = {}

    @property
    def curves(self) -> ImageEstimateCurves:
        names = [candidate.name for candidate in self._curve_candidates]
        return ImageEstimateCurves(candidates=names, estimates=self._curve_estimates)

    def add_images(self, images: Iterable[ScoredImage]) -> None:
        for image in images:
            self._add_image(image)

    def _add_image(self, image: ScoredImage) -> None:
        name, factor = image.result.image, 1.0
        estimates = self._get_curve_estimates(image)
        if self._calibration:
            image = replace(image, result=apply_calibration(self._calibration, image.result))
            factor = self._calibration.estimate_factor
        if self._curve_candidates:
            self._curve_estimates[name] = [factor * value for value in estimates]
            pairs = zip(estimates, self._curve_candidates, strict=True)
            eligible = [(value, c.name) for value, c in pairs if c.eligible and value >= 0]
            image.result.best_candidate = min(eligible)[1] if eligible else None
        self.gallery_builder.add_image(image)
        if (output := self._output) is None:
            self.heat_maps[name] = image.render_heat_map()[..., 0]
        else:
            path = write_heat_map(output.staging_path / HEAT_MAP_DIRECTORY, image)
            self.heat_maps[name] = output.get_committed_path(path)

    def _get_curve_estimates(self, image: ScoredImage) -> list[float]:
        """`image.other_estimates` omits the scored checkpoint, which is translated only once."""
        result, other_estimates = image.result, iter(image.other_estimates)
        own_estimate = math.nan if result.estimate is None else result.estimate
        return [
            own_estimate if candidate.name == result.candidate else next(other_estimates)
            for candidate in self._curve_candidates
        ]
