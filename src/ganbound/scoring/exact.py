"""Prepares Algorithm 3 for `score --exact`: the run's two sets, a length and a λ."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ganbound.errors import InputError
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.image_scoring import ScoredImage
from ganbound.images.paths import is_data_root
from ganbound.images.sources import Images, ImageSource, open_domains
from ganbound.methods.settings import MethodSettings
from ganbound.progress import Progress
from ganbound.runs.budget import compute_budget_seconds, count_training_steps
from ganbound.runs.domains import read_domains
from ganbound.runs.resume_checks import check_same_images
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.command_settings import ScoreSettings
from ganbound.schemas.manifest import Manifest
from ganbound.storage.files import compute_digest
from ganbound.storage.run_directory import RunDirectory
from ganbound.training.schedule import Schedule
from ganbound.witnesses.algorithm3 import rescore_with_per_image_witnesses
from ganbound.witnesses.context import TrainingContext

# The length of the shared witness, where the run trained none.
_DEFAULT_STEP_COUNT = 800


class ExactRequest(NamedTuple):
    settings: ScoreSettings
    # By default, the sets at the locations that the run recorded.
    source: Images | None
    target: Images | None
    progress: Progress
    # On the clock of `time.monotonic`.
    start_time: float


@contextmanager
def open_exact_scoring(
    stored: StoredRun,
    request: ExactRequest,
    images: Iterator[ScoredImage],
    image_count: int,
    state_directory: Path | None,
) -> Iterator[Iterator[ScoredImage]]:
    """Yield `images` again, each scored by a witness of its own.

    With `state_directory=None`, no file is written and the training cannot resume.
    """
    manifest, options, progress = stored.manifest, request.settings, request.progress
    update = options.model_dump(include={"epochs", "seed", "device"})
    if manifest.settings.has_teacher:  # Only a GAN can be pushed.
        update |= dict(MethodSettings.model_validate({"tones": manifest.settings.tones}))
    settings = manifest.settings.model_copy(update=update)
    with read_domains(_open_sets(manifest, request), settings, progress) as domains:
        check_same_images(stored.directory, manifest, domains)
        trained = (witness.steps for witness in stored.finished_result.witnesses if witness.steps)
        step_count: float = next(trained, _DEFAULT_STEP_COUNT)
        if options.epochs or options.minutes:
            step_count = count_training_steps(settings, domains)
        seconds = compute_budget_seconds(options.minutes)
        length = f"{step_count:.0f} steps" if math.isfinite(step_count) else "a part of the time"
        progress.say(
            f"Training a witness for {length}. A copy of it is then pushed away from each "
            f"output, with λ = {options.push:.3g}."
        )
        context = TrainingContext(
            settings,
            domains,
            DomainSample.from_domains(domains, settings.threshold),
            RunDirectory(state_directory) if state_directory else stored.directory,
            Schedule({}, step_count, seconds, progress, start_time=request.start_time),
            stored.device,
            is_resumable=state_directory is not None,
        )
        digest = compute_digest([manifest.model_dump(), options.model_dump(exclude={"device"})])
        with context.enter_training() as context:
            yield rescore_with_per_image_witnesses(
                context, images, image_count, options.push, digest
            )


def _open_sets(manifest: Manifest, request: ExactRequest) -> tuple[ImageSource, ImageSource]:
    source = manifest.source.location if request.source is None else request.source
    target = request.target
    if target is None and not is_data_root(source):
        target = manifest.target.location
    try:
        return open_domains(source, target, manifest.settings.pages)
    except InputError as error:
        cause = "They were in memory." if source is None else error
        raise InputError(
            f"--exact trains on the run's two sets: pass them as --source and --target. {cause}"
        ) from None
