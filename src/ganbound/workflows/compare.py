"""`ganbound compare`: the distance between a set of generated images and a set of real ones."""

import time
from typing import Any

from ganbound.generation.set_comparison import compare_image_sets
from ganbound.images.sources import Images, open_source
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.report.comparison import describe_comparison, write_comparison_report
from ganbound.runs.output_directory import OutputDirectory, acquire_optional_lock
from ganbound.schemas.command_settings import CompareSettings
from ganbound.schemas.comparison_results import CompareResult


def compare(
    real: Images,
    generated: Images,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> CompareResult:
    """Compare two image sets as distributions. No image is paired with another.

    Args:
        real: A path, an array, a tensor or a Dataset. Its value range applies to both sets.
        generated: The images to evaluate, in any of the same forms. Of a results directory of
            CycleGAN or CUT, only the outputs are read.
        out: A new or empty directory for the report and `result.json`.
        config: A TOML file of settings.
        progress: Receives messages and progress updates.
        **settings: Those of the command line; they override `config`. Pixel features are always
            compared, and `features` adds those of a pretrained network.
    """
    start_time, progress = time.monotonic(), progress or Progress()
    options = CompareSettings.from_config(config, settings)
    sources = (
        open_source(real, "real", pages=options.pages),
        open_source(generated, "generated", pages=options.pages),
    )
    output = None if out is None else OutputDirectory(out, [source.path for source in sources])
    with acquire_optional_lock(output):
        outcome = compare_image_sets(*sources, options, progress)
        result = CompareResult(
            **describe_comparison(
                outcome.metrics,
                outcome.image_count,
                outcome.has_subject_groups,
                outcome.only_jpeg_set,
            ),
            discrepancy=outcome.discrepancy,
            features=outcome.metrics,
            settings=options.model_dump() | {"size": outcome.size},
            files={"real": outcome.real.file_counts, "generated": outcome.generated.file_counts},
            seconds=time.monotonic() - start_time,
        )
        result.notes[:0] = outcome.notes
        if outcome.duplicate_count:
            result.notes.append(
                f"{outcome.duplicate_count} real images are near duplicates of others, and are "
                "excluded."
            )
        if output is not None:
            images = outcome.real.images, outcome.generated.images
            output.relativize_paths(result)
            write_comparison_report(output.staging_path, result, *images)
            output.commit_result(result)
    return result
