"""`ganbound train`: a translator, the checkpoint to use, and its estimated error."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ganbound.candidates.network import BatchMapping
from ganbound.generation.evaluator import GeneratorEvaluator
from ganbound.generation.training import train_generator
from ganbound.images.sources import Images
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.report import tensorboard
from ganbound.runs.active_run import ActiveRun
from ganbound.runs.budget import (
    compute_budget_seconds,
    compute_training_deadline,
    count_training_steps,
    resolve_device_defaults,
)
from ganbound.runs.training_defaults import get_stored_defaults
from ganbound.runs.training_run import open_training_run
from ganbound.schemas.results import TrainResult
from ganbound.schemas.run_settings import TrainSettings
from ganbound.training.schedule import Schedule
from ganbound.witnesses.algorithm1 import train_with_paper_witness
from ganbound.witnesses.context import TRAINING_STAGE, TrainingContext, TrainingOutcome
from ganbound.witnesses.joint_training import train_with_pool
from ganbound.workflows.run_summary import (
    RunSummary,
    commit_run,
    summarize_generators,
    summarize_translators,
)

# After training: the last checkpoint is measured, and the best one's images are scored.
_FINAL_PASS_COUNT = 3


def train(
    source: Images,
    target: Images | None = None,
    *,
    out: PathLike,
    config: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> TrainResult:
    """Train on two unrelated sets of images, and choose a checkpoint without true pairs.

    Each set is a path, an array, a tensor or a Dataset. A method that draws from noise takes one.
    `settings` are those of the command line, and override the TOML file `config`. A call on an
    unfinished `out` resumes it.
    """
    train_settings = TrainSettings.from_config(config, settings, **get_stored_defaults(out))
    return run_training(source, target, out, train_settings, progress)


def run_training(
    source: Images,
    target: Images | None,
    out: PathLike,
    settings: TrainSettings,
    progress: Progress | None,
    compute_true_error: Callable[[BatchMapping], float] | None = None,
) -> TrainResult:
    """`compute_true_error` adds a column to the finished result, and affects no selection."""
    settings, progress = resolve_device_defaults(settings), progress or Progress()
    tensorboard.check_installed(settings)
    with open_training_run("train", source, target, out, settings, progress, TrainResult) as run:
        if isinstance(run, TrainResult):
            return run
        if settings.minutes is not None:
            progress.say(f"Expected time: at most {settings.minutes:g} min.")
        context = _create_context(run)
        if settings.from_noise:
            outcome, summary = _train_generator(run, context, settings)
        else:
            outcome, summary = _train_translator(run, context, settings, compute_true_error)
        result = TrainResult(
            **summary.result_fields,
            seconds=context.schedule.elapsed_seconds,
            stopped_early=outcome.stopped_early,
            divergence=outcome.selection.divergence,
        )
        commit_run(run, result, summary)
        return result


def _create_context(run: ActiveRun) -> TrainingContext:
    schedule = Schedule(
        {TRAINING_STAGE: 1.0},
        count_training_steps(run.settings, run.domains),
        compute_budget_seconds(run.settings.minutes),
        run.progress,
        start_time=run.start_time,
    )
    context = run.create_training_context(schedule)
    if not run.settings.tensorboard:
        return context
    return replace(context, on_checkpoint=partial(tensorboard.write_checkpoint, run.output.path))


def _train_generator(
    run: ActiveRun, context: TrainingContext, settings: TrainSettings
) -> tuple[TrainingOutcome, RunSummary]:
    with context.enter_training() as context:
        evaluator = GeneratorEvaluator(context)
        outcome = train_generator(context, evaluator, settings.checkpoints)
    return outcome, summarize_generators(run, evaluator, outcome.selection)


def _train_translator(
    run: ActiveRun,
    context: TrainingContext,
    settings: TrainSettings,
    compute_true_error: Callable[[BatchMapping], float] | None,
) -> tuple[TrainingOutcome, RunSummary]:
    evaluator, pass_seconds = run.create_evaluator()
    reserved_seconds = (_FINAL_PASS_COUNT + settings.pool_size) * pass_seconds
    context.schedule.budget_seconds = compute_training_deadline(
        settings.minutes, run.elapsed_seconds, reserved_seconds
    )
    algorithm = train_with_paper_witness if settings.witnesses == "paper" else train_with_pool
    with context.enter_training() as context:
        outcome = algorithm(context, evaluator, settings)
        context.schedule.report_task_progress("Ranking", 1)  # Raises a Ctrl-C that came late.
    if compute_true_error is not None:
        for candidate in outcome.selection.candidates:
            path = run.directory.get_checkpoint_path(candidate.name)
            candidate.true_error = compute_true_error(evaluator.load_mapping(path))
    return outcome, summarize_translators(run, evaluator, outcome.selection)
