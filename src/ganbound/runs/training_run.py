"""Opens the run of `train`, `select` or `tune`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.set_roles import check_sets_disjoint
from ganbound.images.sources import Images, open_domains, open_single_domain
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.runs.active_run import ActiveRun
from ganbound.runs.budget import check_reading_time
from ganbound.runs.domains import read_domains
from ganbound.runs.output_directory import OutputDirectory
from ganbound.runs.result_recovery import has_lost_result, restore_result
from ganbound.runs.resume_checks import check_same_images, check_same_settings, record_image_set
from ganbound.runs.stored_run import read_result, read_stored_manifest
from ganbound.runs.training_defaults import resolve_size
from ganbound.schemas.manifest import MANIFEST_TYPES
from ganbound.schemas.results import RunResult
from ganbound.schemas.run_settings import RunSettings
from ganbound.storage.run_directory import RESULT_FILE, RunDirectory


@contextmanager
def open_training_run[ResultType: RunResult](
    command: str,
    source: Images,
    target: Images | None,
    out: PathLike,
    settings: RunSettings,
    progress: Progress,
    result_type: type[ResultType],
) -> Iterator[ActiveRun | ResultType]:
    """Yield a new or unfinished run under its lock, or the result of a finished one.

    A stored run must have the same settings and images.
    """
    start_time = time.monotonic()
    open_sets = open_single_domain if settings.from_noise else open_domains
    sources = open_sets(source, target, settings.pages)
    settings = resolve_size(settings, sources[1])
    output = OutputDirectory(out, [images.path for images in sources], is_run=True)
    directory = RunDirectory(output.path)
    output.complete_pending_commit()
    if stored := read_stored_manifest(directory):
        check_same_settings(directory, stored, command, settings)
    with read_domains(sources, settings, progress) as domains, ExitStack() as stack:
        if not directory.is_started:
            check_reading_time(settings.minutes, time.monotonic() - start_time)
            if not settings.from_noise:
                check_sets_disjoint(domains)
        if not directory.is_finished:  # A finished run never changes, and may be read-only.
            stack.enter_context(output.acquire_lock())
        if stored := read_stored_manifest(directory):
            # Checked again, since another command may have started the run meanwhile.
            check_same_settings(directory, stored, command, settings)
            check_same_images(directory, stored, domains)
            if has_lost_result(directory):
                restore_result(directory)
                progress.say(f"Restored the {RESULT_FILE} of {directory.path}.")
            if directory.is_finished:
                progress.say(f"{directory.path} is finished already.")
                yield read_result(directory, result_type)
                return
            progress.say(f"Resuming {directory.path}.")
        manifest = MANIFEST_TYPES[command](
            command=command,
            settings=settings,
            source=record_image_set(domains.source, settings.classes),
            target=record_image_set(domains.target),
        )
        domain_sample = DomainSample.from_domains(domains, settings.threshold)
        yield ActiveRun.start_or_resume(
            output, manifest, domains, domain_sample, progress, start_time
        )
