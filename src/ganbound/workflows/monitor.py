"""The estimate for a user's own model, inside their own training loop."""

import warnings
from collections.abc import Callable
from typing import Literal

from torch import Tensor

from ganbound.candidates.translations import ModelInputSpec, WholeImageModel, wrap_model
from ganbound.errors import InputError
from ganbound.estimate.consistency import MIN_PAIR_COUNT
from ganbound.evaluation.cached_outputs import CachedOutputs
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.image_evidence import collect_image_evidence
from ganbound.evaluation.inspection import MeasuredCandidate, inspect_candidate
from ganbound.evaluation.ranking import rank_candidates
from ganbound.images.sources import Images, open_source
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.results import RunResult
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.run_settings import CandidateSettings


class Monitor:
    """Scores a model against the references of a finished run, on a fixed sample of `inputs`.

    Models map batches, channels first, with values from 0 to 1, or from -1 to 1 if
    `value_range` is "signed". They get inputs at their own size, or at `candidate_size`, with
    the channels of the source files.

    A result's `estimate` is the mean that `score` gives for the same images, so values compare
    across calls. `best` comes from a ranking of all calls so far, as in `audit`.
    """

    def __init__(
        self,
        run: PathLike | RunResult,
        inputs: Images,
        *,
        sample: int = 64,
        value_range: Literal["unit", "signed"] = "unit",
        candidate_size: int | None = None,
        device: str = "auto",
    ) -> None:
        CandidateSettings.from_config(
            None, {"value_range": value_range, "candidate_size": candidate_size}
        )
        stored = StoredRun.from_path(run, device)
        images = open_source(inputs, "input", pages=stored.manifest.settings.pages)
        stored.check_has_bound("Use another run")
        input_sample = stored.draw_sample(images, images.names, max(sample, 1))
        if len(input_sample.names) < MIN_PAIR_COUNT:
            raise InputError(
                f"A monitor requires {MIN_PAIR_COUNT} inputs or more, and its sample has "
                f"{len(input_sample.names)}. Pass more inputs, or a larger `sample`."
            )
        run_estimator = stored.load_estimator(images, Progress())
        self._evaluation = EvaluationSet.from_sample(run_estimator, input_sample, Progress())
        self._scale = stored.finished_result.image_scale
        self._input_spec = ModelInputSpec(
            shape=(candidate_size, candidate_size) if candidate_size else None,
            stored_channels=input_sample.preprocessor.source.stored_channels,
        )
        self._is_signed = value_range == "signed"
        self._measurements: list[MeasuredCandidate] = []
        self.history: list[CandidateResult] = []
        # The latest result that, when it was measured, ranked first.
        self.best: CandidateResult | None = None

    def __call__(
        self, model: Callable[[Tensor], Tensor], name: str | None = None
    ) -> CandidateResult:
        """Measure the model as it is now. A module's weights and mode are left as they were."""
        evaluation, sample = self._evaluation, self._evaluation.sample
        translation = WholeImageModel(
            wrap_model(model), self._input_spec, sample.preprocessor.target, self._is_signed
        )
        outputs = evaluation.measure_candidate(lambda: translation)
        if outputs.statistics and outputs.metadata.names != sample.names:
            outputs = CachedOutputs.from_failure("incomplete", outputs.metadata.note)
        # Given names may repeat, and a ranking needs distinct ones.
        measurement = inspect_candidate(evaluation, str(len(self.history)), outputs)
        result = measurement.result.replace_fields(name=name or measurement.result.name)
        if measurement.statistics is None:
            # Raising would end a long training run for one bad measurement.
            warnings.warn(f"The model is {result.flaw}. {result.note}", stacklevel=2)
        else:
            evidence = collect_image_evidence(evaluation, measurement.statistics.images)
            errors = evaluation.run_estimator.estimate_image_errors(self._scale, evidence)
            estimate, bound = (float(x.mean()) for x in errors)
            result = result.replace_fields(
                estimate=estimate, mean_image_estimate=estimate, bound=bound
            )
            self._measurements.append(measurement)
        if (
            result.usable
            and rank_candidates(evaluation, self._measurements).candidates[-1].rank == 1
        ):
            self.best = result
        self.history.append(result)
        return result
