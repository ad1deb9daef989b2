"""The viewer of a run that trained its own candidates."""

from collections.abc import Sequence
from functools import partial

from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.report.viewer import Viewer
from ganbound.report.viewer_builder import ViewerBuilder
from ganbound.report.viewer_pictures import OutputSource
from ganbound.runs.active_run import ActiveRun
from ganbound.schemas.rows import CandidateResult


def build_network_viewer(
    run: ActiveRun, evaluator: NetworkEvaluator, candidates: Sequence[CandidateResult]
) -> Viewer:
    """`candidates` are the ranked checkpoints or trials of `run`."""
    measured_names = (candidate.name for candidate in candidates if candidate.mismatch is not None)
    paths = {name: run.directory.get_checkpoint_path(name) for name in measured_names}
    sources = {
        name: OutputSource(
            name,
            partial(evaluator.measure_network, name, path),
            partial(evaluator.load_translation, path),
        )
        for name, path in paths.items()
    }
    builder = ViewerBuilder(evaluator.evaluation, evaluator.evaluation.sample.images, sources)
    return builder.build_viewer(candidates, run.manifest.command, run.elapsed_seconds)
