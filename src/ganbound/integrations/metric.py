"""The estimate as a torchmetrics metric."""

import warnings
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any, Literal, NamedTuple

import torch
import torchmetrics
from torch import Tensor, nn

from ganbound.candidates.input_sample import InputSample
from ganbound.candidates.translations import StoredOutputs
from ganbound.errors import InputError
from ganbound.estimate.consistency import MIN_PAIR_COUNT
from ganbound.estimate.standalone import MAX_VALUE
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.image_evidence import collect_image_evidence, fit_candidate_scale
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.run_estimator import RunEstimator
from ganbound.evaluation.standalone import measure_standalone
from ganbound.images.normalization import is_out_of_range
from ganbound.images.sources import Images
from ganbound.integrations.frozen_references import FrozenReferences
from ganbound.integrations.image_pairs import (
    ImagePair,
    decode_pair,
    encode_pair,
    open_images,
    select_records,
)
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.schemas.results import RunResult
from ganbound.schemas.rows import CandidateResult, StandaloneResult
from ganbound.training.isolation import isolate_torch_state

_TORCHMETRICS_OPTIONS = (
    *("compute_on_cpu", "compute_with_cache", "dist_sync_on_step", "sync_on_compute"),
    *("dist_sync_fn", "distributed_available_fn", "process_group"),
)
_RANGE_HINT = "Pass value_range='unit' for 0 to 1, or value_range='signed' for -1 to 1."


class Measurement(NamedTuple):
    """All that one `compute` found. Without measurable outputs, it has only a `result`."""

    result: StandaloneResult
    evaluation: EvaluationSet | None = None
    candidate: MeasuredCandidate | None = None
    pairs: tuple[ImagePair, ...] = ()


class Metric(torchmetrics.Metric):
    """The estimated error of a translation model, without true outputs. Lower is better.

    The value is a pixel error on the target's range of 0..1, from references that never change.
    Constant, copied or unrelated outputs get over 1, and outputs that are not finite get 2.

    Args:
        run: A finished run, whose references are used. Otherwise they are fitted to `source`
            and `target`.
        source: A path, array, tensor, list, Dataset or DataLoader of source images.
        target: The same, of unrelated target images.
        value_range: Of the batches of `update`: "unit" for 0..1, or "signed" for -1..1.
        sample: The most pairs that are kept and measured. The choice depends on the inputs alone.
        progress: Receives the messages of the fit. By default they are warnings.
        **settings: Those of `audit`, such as `encoder`, and those of `torchmetrics.Metric`.
    """

    is_differentiable = False
    higher_is_better = False
    # `forward` must not merge the states, since only `update` limits their size.
    full_state_update = True
    plot_lower_bound = 0.0

    # Results of `encode_pair`. While processes are synchronized, one concatenation of them.
    records: list[Tensor] | Tensor
    nonfinite_count: Tensor

    @isolate_torch_state()
    def __init__(
        self,
        run: PathLike | RunResult | None = None,
        *,
        source: Images | None = None,
        target: Images | None = None,
        value_range: Literal["unit", "signed"] = "unit",
        sample: int = 64,
        progress: Progress | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**{n: settings.pop(n) for n in _TORCHMETRICS_OPTIONS if n in settings})
        if value_range not in ("unit", "signed"):
            raise InputError(f"value_range={value_range!r} is invalid. {_RANGE_HINT}")
        if not isinstance(sample, int) or sample < MIN_PAIR_COUNT:
            raise InputError(f"sample={sample!r} is invalid; expected {MIN_PAIR_COUNT} or more.")
        self.value_range, self.sample = value_range, sample
        progress = progress or _WarningProgress()
        if run is None and source is None:
            raise InputError("Metric requires a finished run, or source and target images.")
        if run is None:
            is_signed = value_range == "signed"
            self._references = FrozenReferences.fit(source, target, is_signed, settings, progress)
        elif target is not None or settings:
            names = ", ".join(settings or ["target"])
            raise InputError(f"A run has its own images and settings. Omit {names}, or the run.")
        else:
            self._references = FrozenReferences.from_run(run, source, progress)
        self._derived = _DerivedData()
        self.add_state("records", [], "cat")
        self.add_state("nonfinite_count", torch.tensor(0), "sum")

    @isolate_torch_state()
    def update(self, inputs: Tensor, outputs: Tensor) -> None:
        """Add a batch of `inputs` and of the model's `outputs` for them, each (N, C, H, W).

        The two may differ in size. uint8 batches are from 0 to 255, whatever `value_range` is.
        """
        inputs, outputs = (
            self._convert_batch(inputs, "inputs"),
            self._convert_batch(outputs, "outputs"),
        )
        self._check_batches(inputs, outputs)
        nonfinite_count = int((~outputs.isfinite().flatten(1).all(1)).sum())
        # Not in place: `reset` may have created it in inference mode.
        self.nonfinite_count = self.nonfinite_count + nonfinite_count
        pairs = map(ImagePair, inputs.clamp(0, 1), outputs.nan_to_num().clamp(0, 1))
        records = select_records([*self.records, *map(encode_pair, pairs)], self.sample)
        self.records = [record.to(self.device) for record in records]

    def compute(self) -> Tensor:
        """Return the estimate for the batches since `reset`, as a finite scalar."""
        self._derived.measurement = self._measure_records()
        value = self._derived.measurement.result.value
        return torch.tensor(value, dtype=torch.float32, device=self.device)

    def compute_measurement(self) -> Measurement:
        """Return the details behind `compute`. Like it, call it in every process."""
        if self._derived.measurement is None:
            self._computed = None
        self.compute()
        assert self._derived.measurement is not None
        return self._derived.measurement

    def compute_scores(self, prefix: str = "ganbound/") -> dict[str, float]:
        """Return the estimate and its diagnostics as one flat dictionary of finite numbers."""
        scores = self.compute_measurement().result.flatten_scores()
        return {prefix + name: score for name, score in scores.items()}

    @isolate_torch_state()
    def find_worst_pairs(self, count: int = 4) -> list[ImagePair]:
        """Return the `count` pairs of highest estimated error, worst first, in 0..1."""
        result, evaluation, candidate, pairs = self.compute_measurement()
        if evaluation is None or candidate is None or candidate.statistics is None:
            return []
        images = candidate.statistics.images
        scale = fit_candidate_scale(
            evaluation, result.replace_fields(estimate=result.value), images, None
        )
        evidence = collect_image_evidence(evaluation, images)
        estimates, _ = evaluation.run_estimator.estimate_image_errors(scale, evidence)
        order = estimates[: len(pairs)].argsort(descending=True, stable=True)
        return [pairs[index] for index in order[:count]]

    def get_extra_state(self) -> Tensor:
        """The references, as a tensor: `weights_only` and safetensors both accept that."""
        return torch.frombuffer(bytearray(self._references.content), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self._references = FrozenReferences(state.cpu().numpy().tobytes())
        self._derived, self._computed = _DerivedData(), None

    def _apply(
        self, fn: Callable[[Tensor], Tensor], exclude_state: Sequence[str] = ""
    ) -> nn.Module:
        """Follow a parent to its device, but not to its dtype, which would corrupt records."""
        device = fn(torch.zeros(1, device=self.device)).device
        return super()._apply(lambda tensor: tensor.to(device), exclude_state)

    def _convert_batch(self, batch: Any, name: str) -> Tensor:
        """Return `batch` as float32 on the CPU, scaled to 0..1 but not clamped."""
        if len(shape := tuple(getattr(batch, "shape", ()))) != 4 or 0 in shape[1:]:
            raise InputError(f"{name} has shape {shape}; expected a batch (N, C, H, W).")
        images = torch.as_tensor(batch).detach().cpu()
        if images.dtype == torch.uint8:
            return images / 255
        return (images.float() + 1) / 2 if self.value_range == "signed" else images.float()

    def _check_batches(self, inputs: Tensor, outputs: Tensor) -> None:
        if len(inputs) != len(outputs):
            raise InputError(
                f"There are {len(outputs)} outputs for {len(inputs)} inputs; expected one each."
            )
        preprocessor = self._load_estimator().preprocessor
        for name, batch, domain in (
            ("inputs", inputs, preprocessor.source),
            ("outputs", outputs, preprocessor.target),
        ):
            if batch.shape[1] != domain.channels and {batch.shape[1], domain.channels} != {1, 3}:
                raise InputError(
                    f"{name} has shape {tuple(batch.shape)}; expected (N, {domain.channels}, H, W)."
                )
        if not inputs.isfinite().all():
            raise InputError("inputs has values that are not finite. Check the data loader.")
        if is_out_of_range(inputs.numpy()):
            raise InputError(f"inputs exceeds value_range={self.value_range!r}. {_RANGE_HINT}")
        if is_out_of_range(outputs.numpy()):
            # An error would end the training of a model that has only begun, or has diverged.
            message = f"outputs exceeds value_range={self.value_range!r}, and is clamped to it."
            warnings.warn(message, stacklevel=1)

    @isolate_torch_state()
    def _measure_records(self) -> Measurement:
        tensors = self.records if isinstance(self.records, list) else [self.records]
        pairs = tuple(map(decode_pair, select_records(tensors, self.sample)))
        if self.nonfinite_count or not pairs:
            failure = CandidateResult.from_failure(
                "model", "not finite" if pairs else "incomplete", ""
            )
            return Measurement(StandaloneResult(**dict(failure), value=MAX_VALUE))
        # A first batch, or Lightning's sanity check, may have fewer pairs than a measurement takes.
        inputs, outputs = zip(*islice(cycle(pairs), max(len(pairs), MIN_PAIR_COUNT)), strict=True)
        evaluation = self._prepare_evaluation([*inputs])
        target = evaluation.run_estimator.preprocessor.target
        translation = StoredOutputs(open_images([*outputs], "the outputs"), target)
        candidate, result = measure_standalone(evaluation, "model", translation)
        return Measurement(result, evaluation, candidate, pairs)

    def _prepare_evaluation(self, inputs: list[Tensor]) -> EvaluationSet:
        """Apply the references to `inputs`, unless those are the inputs of an earlier epoch."""
        estimator, cache = self._load_estimator(), self._derived
        is_same = len(inputs) == len(cache.inputs) and all(map(torch.equal, inputs, cache.inputs))
        if is_same and cache.evaluation:
            return cache.evaluation
        # Copies, since a view would keep its outputs in memory.
        inputs = [image.clone() for image in inputs]
        images = open_images(inputs, "the inputs")
        sample = InputSample.from_images(estimator.preprocessor, images, Progress())
        evaluation = EvaluationSet.from_sample(estimator, sample, Progress())
        # A single batch of `forward` must not displace a whole epoch.
        if len(inputs) >= len(cache.inputs):
            cache.inputs, cache.evaluation = inputs, evaluation
        return evaluation

    def _load_estimator(self) -> RunEstimator:
        if self._derived.estimator is None or self._derived.device != self.device:
            self._derived = _DerivedData()
            self._derived.estimator = self._references.load_estimator(self.device)
            self._derived.device = self.device
        return self._derived.estimator


class _DerivedData:
    """What a `Metric` can compute again. A copy or a pickle of it is empty."""

    def __init__(self) -> None:
        self.device: torch.device | None = None
        self.estimator: RunEstimator | None = None
        self.inputs: list[Tensor] = []
        self.evaluation: EvaluationSet | None = None
        self.measurement: Measurement | None = None

    def __reduce__(self) -> tuple[type["_DerivedData"], tuple[()]]:
        return _DerivedData, ()


class _WarningProgress(Progress):
    """A skipped file, or the fallback to another encoder, must not go unnoticed."""

    def say(self, message: str) -> None:
        warnings.warn(message, stacklevel=1)
