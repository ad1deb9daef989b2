"""`ganbound validate`: test a run's estimates against true pairs, and calibrate its bound."""

import time
from typing import Any

from ganbound.candidates.naming import name_candidates
from ganbound.images.sources import Images
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.report.notes import describe_images
from ganbound.report.validation import encode_pair, select_example_images, write_validation_report
from ganbound.runs.output_directory import OutputDirectory, acquire_optional_lock
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.command_settings import ValidateSettings
from ganbound.schemas.results import RunResult
from ganbound.schemas.validation_results import CALIBRATION_FILE, ValidateResult
from ganbound.storage.files import write_atomic
from ganbound.validation.measurement import measure_checkpoint_curves
from ganbound.validation.pair_evaluator import PairEvaluator
from ganbound.validation.screening import screen_pairs
from ganbound.validation.true_pairs import TruePairs
from ganbound.validation.validator import validate_run


def validate(
    run: PathLike | RunResult,
    images: Images,
    truth: Images,
    *,
    out: PathLike | None = None,
    checkpoint: str | None = None,
    candidates: Any = None,
    mask: Images | None = None,
    keep_suspect_truth: bool = False,
    config: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> ValidateResult:
    """Measure the true errors of a run's candidates, and how well its estimates predicted them.

    Args:
        run: The directory or result of a finished run. It is not modified.
        images: The inputs: a path, an array, a tensor or a Dataset.
        truth: Their true outputs.
        out: A new or empty directory for the report, the tables and the calibration.
        checkpoint: The candidate whose images are scored and calibrated. By default, that of
            rank 1.
        candidates: The in-memory candidates of an audit, under the same names.
        mask: Adds the errors within each image's mask.
        keep_suspect_truth: Use the true outputs that seem misaligned or of another input.
        config: A TOML file of settings.
        progress: Receives messages and progress updates.
        **settings: Those of the command line; they override `config`.
    """
    start_time, progress = time.monotonic(), progress or Progress()
    options = ValidateSettings.from_config(config, settings)
    stored_run = StoredRun.from_path(run, options.device)
    spec = stored_run.get_spec(checkpoint or stored_run.finished_result.scored)
    objects = {} if candidates is None else name_candidates([candidates])
    pairs = TruePairs.from_images(images, truth, mask, stored_run.manifest.settings.pages)
    output = None
    if out is not None:
        output = OutputDirectory(out, [*pairs.directories, *stored_run.find_input_directories(out)])
    with acquire_optional_lock(output):
        pairs = screen_pairs(stored_run, pairs, keep_suspect_truth, progress)
        evaluator = PairEvaluator.from_run(stored_run, pairs, objects, progress)
        result = validate_run(evaluator, spec, options)
        example_names = select_example_images(result.images)
        result.notes += describe_images(result.images)
        result.courses = measure_checkpoint_curves(evaluator, spec, result.agreement, example_names)
        result.seconds = time.monotonic() - start_time
        if output is not None:
            pictures = {
                image.result.image: encode_pair(image, true_output)
                for image, true_output in evaluator.score_named_pairs(spec, example_names)
            }
            output.relativize_paths(result)
            write_validation_report(output.staging_path, result, pictures)
            if result.calibration is not None:
                content = result.calibration.model_dump_json(indent=2)
                write_atomic(output.staging_path / CALIBRATION_FILE, content)
            output.commit_result(result)
    return result
