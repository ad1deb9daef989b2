"""A run's curves as TensorBoard events. It requires the `tensorboard` extra."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ganbound.errors import import_extra
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.run_settings import RunSettings

_EVENT_DIRECTORY = "tensorboard"
_METRIC_FIELDS = "estimate", "bound", "distance", "discrepancy", "mismatch", "frechet_distance"


def check_installed(settings: RunSettings) -> None:
    """Raise an `InputError` if `settings.tensorboard` is set and the extra is missing."""
    if settings.tensorboard:
        _import_writer_class()


def write_checkpoint(run_path: Path, candidate: CandidateResult) -> None:
    """Append one point to each curve, during training."""
    _write_events(run_path, [candidate])


def write_final_curves(directory: Path, candidates: Sequence[CandidateResult]) -> None:
    """Write complete curves, which make TensorBoard discard the events of `write_checkpoint`."""
    _write_events(directory, candidates, purge_step=0)


def _write_events(
    directory: Path, candidates: Sequence[CandidateResult], purge_step: int | None = None
) -> None:
    """A candidate without a step is plotted at its index."""
    points_by_tag = defaultdict(list)
    for index, candidate in enumerate(candidates):
        step = index if candidate.step is None else candidate.step
        metrics = {field: getattr(candidate, field) for field in _METRIC_FIELDS}
        metrics |= {f"losses/{name}": loss for name, loss in candidate.losses.items()}
        for name, value in metrics.items():
            # A series' name becomes part of a tag, and never of a path.
            tag = name if candidate.series is None else f"{name}/{candidate.series}"
            if value is not None:
                points_by_tag[tag].append((step, value))
    with _import_writer_class()(directory / _EVENT_DIRECTORY, purge_step=purge_step) as writer:
        for tag, points in points_by_tag.items():
            for step, value in sorted(points):
                writer.add_scalar(tag, value, step)


def _import_writer_class() -> Any:
    return import_extra("torch.utils.tensorboard", "tensorboard", "--tensorboard").SummaryWriter
