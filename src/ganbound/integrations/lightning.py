"""A Lightning callback that logs a `Metric`, and ranks the saved checkpoints at the end."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ganbound.errors import InputError, import_extra
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.ranking import rank_candidates
from ganbound.integrations.image_logging import draw_pairs, log_image
from ganbound.integrations.metric import Metric
from ganbound.report.formatting import sort_by_rank
from ganbound.schemas.rows import CandidateResult
from ganbound.training.isolation import isolate_torch_state

if TYPE_CHECKING:
    import lightning.pytorch as pl
else:
    pl = import_extra("lightning.pytorch", "lightning", "EstimateCallback")


class EstimateCallback(pl.Callback):
    """Measures the `(inputs, outputs)` that `validation_step` returns.

    Args:
        metric: Its `compute_scores` are logged after each validation, so that `ModelCheckpoint`
            and `EarlyStopping` can monitor "ganbound/estimate".
        prefix: Of the logged names.
        image_count: How many of the worst outputs are logged, under their inputs.
        dataloader_index: The validation loader that is measured.

    Attributes:
        ranking: After `fit`, the saved checkpoints as an audit ranks them, best first. Each is
            named by its path. Only the process of rank 0 has them.
        best_model_path: The first of them, or None if none is usable.
    """

    def __init__(
        self,
        metric: Metric,
        prefix: str = "ganbound/",
        image_count: int = 4,
        dataloader_index: int = 0,
    ) -> None:
        self.metric, self.prefix = metric, prefix
        self.image_count, self.dataloader_index = image_count, dataloader_index
        self.ranking: list[CandidateResult] = []
        self.best_model_path: str | None = None
        self._evaluation: EvaluationSet | None = None
        self._measurement_by_step: dict[int, MeasuredCandidate] = {}
        # By checkpoint path: its modification time, and the step at which that was first seen.
        self._saved_files: dict[str, tuple[int, int]] = {}

    def on_fit_start(self, trainer: "pl.Trainer", pl_module: "pl.LightningModule") -> None:
        self._evaluation, self._measurement_by_step, self._saved_files = None, {}, {}
        # The checkpoints of a resumed run were measured by an earlier process.
        self._record_saved_files(trainer, -1)

    def on_validation_start(self, trainer: "pl.Trainer", pl_module: "pl.LightningModule") -> None:
        self.metric.reset()
        self.metric.to(pl_module.device)

    def on_validation_batch_end(
        self,
        trainer: "pl.Trainer",
        pl_module: "pl.LightningModule",
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if dataloader_idx != self.dataloader_index:
            return
        match outputs:
            case {"inputs": inputs, "outputs": translations} | (inputs, translations):
                self.metric.update(inputs, translations)
            case _:
                raise InputError(
                    f"validation_step returned {type(outputs).__name__}. EstimateCallback requires "
                    "(inputs, outputs), or a dictionary with those keys."
                )

    def on_validation_epoch_end(
        self, trainer: "pl.Trainer", pl_module: "pl.LightningModule"
    ) -> None:
        if trainer.sanity_checking:
            return
        # Every process has the same scores. `sync_dist` only silences Lightning's warning.
        pl_module.log_dict(self.metric.compute_scores(self.prefix), sync_dist=True, reduce_fx="max")
        if not trainer.is_global_zero:
            return
        _, evaluation, candidate, _ = self.metric.compute_measurement()
        if pairs := self.metric.find_worst_pairs(self.image_count):
            for logger in trainer.loggers:
                log_image(logger, f"{self.prefix}worst", draw_pairs(pairs), trainer.global_step)
        if evaluation and candidate:
            self._record_measurement(trainer.global_step, evaluation, candidate)

    def on_train_batch_start(
        self, trainer: "pl.Trainer", pl_module: "pl.LightningModule", batch: Any, batch_idx: int
    ) -> None:
        # `on_save_checkpoint` has no path, and is not called with `save_weights_only`.
        self._record_saved_files(trainer, trainer.global_step)

    @isolate_torch_state()
    def on_fit_end(self, trainer: "pl.Trainer", pl_module: "pl.LightningModule") -> None:
        self._record_saved_files(trainer, trainer.global_step)
        path_by_step: dict[int, str] = {}
        for path, (_, step) in self._saved_files.items():
            if step in self._measurement_by_step and Path(path).exists():
                path_by_step.setdefault(step, path)
        self.ranking = self._rank_checkpoints(path_by_step)
        self.best_model_path = next((c.name for c in self.ranking[:1] if c.usable), None)
        if self.ranking:
            best = self.best_model_path or "none, since none is admissible"
            print(f"ganbound ranked {len(self.ranking)} checkpoints. The best is {best}")

    def _record_measurement(
        self, step: int, evaluation: EvaluationSet, candidate: MeasuredCandidate
    ) -> None:
        if (
            self._evaluation
            and self._evaluation.sample.fingerprint != evaluation.sample.fingerprint
        ):
            warnings.warn(
                "The validation inputs have changed, so earlier checkpoints cannot be ranked with "
                "later ones. Remove random crops and augmentations from the validation loader.",
                stacklevel=1,
            )
            self._measurement_by_step.clear()
        self._evaluation, self._measurement_by_step[step] = evaluation, candidate

    def _record_saved_files(self, trainer: "pl.Trainer", step: int) -> None:
        """The weights have not changed since any new file was written, so it belongs to `step`."""
        for callback in trainer.checkpoint_callbacks if trainer.is_global_zero else []:
            latest = (getattr(callback, f"{kind}_model_path", "") for kind in ("best", "last"))
            for path in filter(None, [*getattr(callback, "best_k_models", ()), *latest]):
                with suppress(OSError):  # It is remote, or was deleted.
                    modified = Path(path).stat().st_mtime_ns
                    if path not in self._saved_files or self._saved_files[path][0] != modified:
                        self._saved_files[path] = modified, step

    def _rank_checkpoints(self, path_by_step: Mapping[int, str]) -> list[CandidateResult]:
        """Validations without a checkpoint are references for the others too."""
        if not path_by_step or self._evaluation is None:
            return []
        candidates = [
            each._replace(
                result=each.result.replace_fields(name=path_by_step.get(step, str(step)), step=step)
            )
            for step, each in self._measurement_by_step.items()
        ]
        unsaved = {c.result.name for c in candidates if c.result.step not in path_by_step}
        selection = rank_candidates(self._evaluation, candidates, unselectable=unsaved)
        saved = [c for c in sort_by_rank(selection.candidates) if c.name not in unsaved]
        return [result.replace_fields(rank=rank) for rank, result in enumerate(saved, 1)]
