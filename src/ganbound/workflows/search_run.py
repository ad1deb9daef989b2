"""What `select` and `tune` have in common: from a plan of trials to a finished run."""

import json
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch

from ganbound.images.conversion import to_pixels
from ganbound.images.sources import Images
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.report import tensorboard
from ganbound.report.gallery import encode_image_row
from ganbound.report.tables import format_trials_csv
from ganbound.runs.active_run import ActiveRun
from ganbound.runs.budget import compute_budget_seconds, resolve_device_defaults
from ganbound.runs.training_run import open_training_run
from ganbound.schemas.search_results import SearchResult
from ganbound.schemas.search_settings import SearchSettings
from ganbound.search.budget import allocate_time_budget
from ganbound.search.dispatcher import Dispatcher
from ganbound.search.executor import Executor, create_inline_executor
from ganbound.search.jobs import Worker
from ganbound.search.noise_evaluator import NoiseTrialEvaluator
from ganbound.search.paper_evaluator import PaperTrialEvaluator
from ganbound.search.plan import DEFAULT_TRIAL_NAME, SearchPlan, SearchPlanner
from ganbound.search.pool_evaluator import PoolTrialEvaluator
from ganbound.search.process_executor import open_process_executor
from ganbound.search.ray_executor import check_cluster, open_ray_executor
from ganbound.search.store import SearchStore
from ganbound.search.summary import get_search_fields, list_search_notes
from ganbound.search.translator_evaluator import TranslatorTrialEvaluator
from ganbound.search.trial_evaluator import TrialEvaluator
from ganbound.storage.files import write_atomic
from ganbound.training.devices import assign_worker_devices
from ganbound.training.interrupts import defer_interrupts
from ganbound.training.parallel import is_small_step, use_torch_threads
from ganbound.training.schedule import Schedule
from ganbound.witnesses.context import TrainingContext
from ganbound.workflows.run_summary import commit_run, summarize_generators, summarize_translators

_MAX_DEFAULT_WORKERS = 8
_MAX_COMPARISON_IMAGES = 8


def run_search(
    command: str,
    source: Images,
    target: Images | None,
    out: PathLike,
    settings: SearchSettings,
    create_plan: Callable[[SearchPlanner], SearchPlan],
    progress: Progress | None,
) -> SearchResult:
    """Start or resume the search in `out`. `command` is "select" or "tune"."""
    if settings.ray is not None:
        check_cluster(settings.ray)
    # A cluster has its own GPUs, and this machine only measures.
    is_remote_gpu = settings.ray is not None and settings.device == "cuda"
    local_settings = resolve_device_defaults(
        settings.model_copy(update={"device": "auto"}) if is_remote_gpu else settings
    )
    tensorboard.check_installed(local_settings)
    has_pool = settings.witnesses == "pool" and not settings.from_noise
    pool_size = settings.pool_size if has_pool else 0
    plan = create_plan(SearchPlanner(settings.apply_overrides({}), settings.seed, pool_size))
    with open_training_run(
        command, source, target, out, local_settings, progress or Progress(), SearchResult
    ) as run:
        if isinstance(run, SearchResult):
            return run
        return _commit_search(run, _train_networks(run, settings, plan))


def _train_networks(
    run: ActiveRun, settings: SearchSettings, plan: SearchPlan
) -> NoiseTrialEvaluator | TranslatorTrialEvaluator:
    """`settings` are as the user gave them: `device` is not resolved for this machine."""
    store = SearchStore(run.directory)
    # A search of format 1 did not list its files, so the commit would not delete its unused ones.
    run.output.register_files(
        store.get_weights_path(n) for n in plan.networks if store.get_state(n).completed_rung
    )
    schedule = Schedule({}, math.inf, math.inf, run.progress, start_time=run.start_time)
    schedule.previous_seconds = store.search_state.elapsed_seconds
    # First, so that the workers start while the estimator is fitted. Ray also installs a SIGTERM
    # handler, which `defer_interrupts` must replace.
    with _open_executor(run, settings, plan, schedule) as executor:
        context = run.create_training_context(schedule)
        evaluator = _create_trial_evaluator(run, context, plan, store, settings.paper_push)
        # The cores belong to the workers.
        with defer_interrupts(schedule.interrupt_event), use_torch_threads(1):
            run.progress.say(f"Training {len(plan.trials)} trials {executor.description}.")
            executor.wait_until_ready(schedule)
            if run.settings.minutes is not None:
                _apply_time_limit(evaluator, executor.worker_count, run.settings.minutes)
            Dispatcher(evaluator, executor, settings.paper_push).run_brackets()
    return evaluator


def _open_executor(
    run: ActiveRun, settings: SearchSettings, plan: SearchPlan, schedule: Schedule
) -> AbstractContextManager[Executor]:
    networks, size = [*plan.trials, *plan.pool], run.domains.source.size
    has_small_steps = all(is_small_step(n.method.count_activations(size)) for n in networks)
    if settings.ray is not None:
        return open_ray_executor(
            settings.ray, run.domains, settings.device, has_small_steps, settings.workers
        )
    worker_count, thread_count = settings.workers, torch.get_num_threads()
    if worker_count is None and run.device.type == "cpu":
        # Even one process isolates the search from a trial that the system kills.
        worker_count = min(thread_count, _MAX_DEFAULT_WORKERS) if has_small_steps else 1
    if not worker_count:
        worker = Worker(run.domains, run.device, thread_count, schedule.interrupt_event)
        return nullcontext(create_inline_executor(worker))
    devices = assign_worker_devices(min(worker_count, len(networks)), run.device)
    return open_process_executor(run.domains, devices, run.output.scratch_path)


def _create_trial_evaluator(
    run: ActiveRun, context: TrainingContext, plan: SearchPlan, store: SearchStore, push: float
) -> NoiseTrialEvaluator | TranslatorTrialEvaluator:
    if run.settings.from_noise:
        return NoiseTrialEvaluator(context, plan, store)
    network_evaluator, pass_seconds = run.create_evaluator()
    if plan.has_paper_witnesses:
        return PaperTrialEvaluator(context, plan, store, network_evaluator, pass_seconds, push)
    return PoolTrialEvaluator(context, plan, store, network_evaluator, pass_seconds)


def _apply_time_limit(evaluator: TrialEvaluator, worker_count: int, minutes: float) -> None:
    schedule, store = evaluator.context.schedule, evaluator.store
    measurement_seconds = evaluator.estimate_measurement_seconds()
    overrun_seconds = allocate_time_budget(
        evaluator.plan,
        store,
        worker_count=worker_count,
        budget_seconds=compute_budget_seconds(minutes),
        elapsed_seconds=schedule.elapsed_seconds,
        measurement_seconds=measurement_seconds,
    )
    schedule.progress.say(
        f"Expected time: up to about {minutes + overrun_seconds / 60:.3g} min in all. "
        f"A trial trains for at most {store.search_state.full_trial_seconds:.3g} s."
    )


def _commit_search(
    run: ActiveRun, evaluator: NoiseTrialEvaluator | TranslatorTrialEvaluator
) -> SearchResult:
    plan, store, ranking = evaluator.plan, evaluator.store, evaluator.select_best_trial()
    if isinstance(evaluator, NoiseTrialEvaluator):
        summary = summarize_generators(run, evaluator.generator_evaluator, ranking.selection)
    else:
        summary = summarize_translators(run, evaluator.network_evaluator, ranking.selection)
    notes = [*summary.result_fields.get("notes", []), *list_search_notes(plan, store, ranking)]
    result = SearchResult(
        **summary.result_fields | {"notes": notes},
        **get_search_fields(run.settings, plan, store, ranking),
        seconds=evaluator.context.schedule.elapsed_seconds,
    )
    run.output.relativize_paths(result)
    write_atomic(run.output.staging_path / "trials.csv", format_trials_csv(result))
    if best_settings := result.model_dump(mode="json", include={"best_settings"})["best_settings"]:
        lines = (f"{name} = {json.dumps(value)}\n" for name, value in best_settings.items())
        write_atomic(run.output.staging_path / "best.toml", "".join(lines))
    comparison_rows = []
    if run.manifest.command == "tune" and isinstance(evaluator, TranslatorTrialEvaluator):
        comparison_rows = _encode_default_comparison(evaluator, result)
    commit_run(run, result, summary, compared=comparison_rows)
    return result


def _encode_default_comparison(
    evaluator: TranslatorTrialEvaluator, result: SearchResult
) -> list[str]:
    """Return, for a few inputs, an image of the input, the default's output and the best one's."""
    if result.best is None or result.best == DEFAULT_TRIAL_NAME:
        return []
    if result.trial(DEFAULT_TRIAL_NAME).discrepancy is None:
        return []
    inputs = evaluator.context.domain_sample.source_crops
    trials = map(evaluator.plan.get_trial, (DEFAULT_TRIAL_NAME, result.best))
    rows = list(zip(inputs, *map(evaluator.translate_crops, trials), strict=True))
    stride = max(1, len(rows) // _MAX_COMPARISON_IMAGES)
    return [
        encode_image_row(*map(to_pixels, row)) for row in rows[::stride][:_MAX_COMPARISON_IMAGES]
    ]
