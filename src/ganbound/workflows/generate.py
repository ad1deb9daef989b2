"""`ganbound generate`: draw images from a run's selected generator."""

from pathlib import Path
from typing import Any

from ganbound.formats.codec import encode_image
from ganbound.formats.pixels import Pixels
from ganbound.generation.sampling import ImageSampler
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.runs.output_directory import OutputDirectory, acquire_optional_lock
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.command_settings import GenerateSettings
from ganbound.schemas.results import GenerateResult, RunResult
from ganbound.storage.files import write_atomic


def generate(
    run: PathLike | RunResult,
    *,
    out: PathLike | None = None,
    checkpoint: str | None = None,
    config: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> GenerateResult:
    """Draw images with the bit depth and channels of the run's training images.

    Args:
        run: The directory or result of a run that generates from noise.
        out: A new or empty directory, which gets a subdirectory for each class. Without it, the
            result's `outputs` are arrays.
        checkpoint: By default, the run's best.
        config: A TOML file of settings.
        progress: Receives messages and progress updates.
        **settings: Those of the command line; they override `config`. With the same `seed`, a
            greater `count` begins with the same images.
    """
    options, progress = GenerateSettings.from_config(config, settings), progress or Progress()
    stored_run = StoredRun.from_path(run, options.device, from_noise=True)
    checkpoint_name = stored_run.get_spec(checkpoint).name
    output = None if out is None else OutputDirectory(out, stored_run.find_input_directories(out))
    sampler = ImageSampler.from_run(stored_run, checkpoint_name)
    labels = sampler.get_labels(options.only)
    stored_run.warn_on_status(progress)
    with acquire_optional_lock(output):
        outputs = {
            stem: pixels if output is None else _stage_image(output, stem, pixels)
            for stem, pixels in sampler.draw_images(labels, options, progress)
        }
        result = GenerateResult(
            **stored_run.inference_fields,
            checkpoint=checkpoint_name,
            count=options.count,
            seed=options.seed,
            files=stored_run.result.files if stored_run.result else {},
            outputs=outputs,
        )
        if output is not None:
            output.commit_result(result)
    return result


def _stage_image(output: OutputDirectory, stem: str, pixels: Pixels) -> Path:
    """Return the path that the file has after the commit."""
    suffix, content = encode_image(pixels)
    write_atomic(path := output.staging_path / (stem + suffix), content, durable=False)
    return output.get_committed_path(path)
