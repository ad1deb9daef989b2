"""`ganbound translate`: apply a run's chosen checkpoint to images."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ganbound.candidates.streaming import TranslatedImage, translate_images
from ganbound.candidates.translations import WholeImageModel
from ganbound.errors import InputError
from ganbound.evaluation.flags import choose_anomaly_threshold, flag_images, get_comparable_estimate
from ganbound.formats.pixels import Pixels
from ganbound.images.groups import get_group
from ganbound.images.matching import check_unique_stems
from ganbound.images.reader import ImageReader
from ganbound.images.resizing import resize_pixels
from ganbound.images.sources import Images, open_source
from ganbound.images.writing import DOUBTFUL_DIRECTORY, OutputWriter
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.report.tables import format_images_csv
from ganbound.runs.output_directory import OutputDirectory, acquire_optional_lock
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.results import RunResult, TranslateResult
from ganbound.schemas.rows import ImageResult
from ganbound.storage.files import write_atomic


def translate(
    run: PathLike | RunResult,
    images: Images,
    *,
    out: PathLike | None = None,
    checkpoint: str | None = None,
    max_error: float | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> TranslateResult:
    """Translate each image, at its own size, into the target's depth and channels.

    With `out`, the outputs are files there, under their inputs' stems, and a volume's slices
    are one volume again. Without it they are arrays of height, width and channels. Outputs whose
    estimated error is above `max_error` are listed as `doubtful`, and their files go into a
    directory of that name.
    """
    progress, stored = progress or Progress(), StoredRun.from_path(run, device)
    spec = stored.get_runnable_spec(checkpoint)
    inputs = open_source(images, "input", pages=stored.manifest.settings.pages)
    output = writer = None
    if out is not None:
        output = OutputDirectory(out, [inputs.path, *stored.find_input_directories(out)])
        check_unique_stems(inputs.names)
        writer = OutputWriter(output.staging_path, inputs, stored.preprocessor.target)
    if max_error is not None:
        _check_max_error(stored, max_error, inputs.names)
    stored.warn_on_status(progress)
    reader, outputs, rows, doubtful = ImageReader(inputs, progress), {}, [], []
    with acquire_optional_lock(output):
        for name, content, row in _translate_inputs(
            stored, spec, reader, writer, max_error, progress
        ):
            is_doubtful = row is not None and get_comparable_estimate(row) > (max_error or 0)
            rows += [row] if row else []
            doubtful += [row] if row and is_doubtful else []
            if writer:
                writer.add_output(name, content, is_doubtful)
            else:
                outputs[name] = content
        incomplete_groups = writer.close() if writer else []
        for index, name in enumerate(inputs.names):
            if get_group(name) in incomplete_groups:
                reader.skip_image(index, "its file cannot be written without the skipped slices")
        reader.check_any_used("translated")
        if output and writer:
            outputs = {k: output.get_committed_path(v) for k, v in writer.output_paths.items()}
        if rows:
            threshold = choose_anomaly_threshold(stored.finished_result, spec.name, rows)
            flag_images(rows, threshold, max_error)
        doubtful.sort(key=get_comparable_estimate, reverse=True)
        result = TranslateResult(
            **stored.inference_fields,
            checkpoint=spec.name,
            files={"inputs": reader.file_counts},
            max_error=max_error,
            images=rows,
            doubtful=[row.image for row in doubtful],
            outputs=outputs,
        )
        if output:
            tables = {"images": rows, DOUBTFUL_DIRECTORY: doubtful} if max_error is not None else {}
            for stem, table in tables.items():
                content = format_images_csv(table, stored.manifest.units)
                write_atomic(output.staging_path / f"{stem}.csv", content)
            output.commit_result(result)
    return result


def _translate_inputs(
    stored: StoredRun,
    spec: CandidateSpec,
    reader: ImageReader,
    writer: OutputWriter | None,
    max_error: float | None,
    progress: Progress,
) -> Iterator[tuple[str, Any, ImageResult | None]]:
    """Yield each name, its pixels or their encoding for `writer` and, with `max_error`, its row."""
    preprocessor, translation = stored.preprocessor, stored.load_translation(spec, reader.source)
    if isinstance(translation, WholeImageModel):
        translation = replace(translation, counts_color_as_error=False)

    def encode_output(name: str, input_pixels: Pixels, output: Pixels) -> Any:
        pixels = preprocessor.target.from_unit_range(resize_pixels(output, *input_pixels.shape[:2]))
        return writer.encode_output(name, pixels) if writer else pixels

    def encode_batch(batch: list[TranslatedImage]) -> list[tuple[str, Any, None]]:
        return [(i.name, encode_output(i.name, i.input, i.output), None) for i in batch]

    if max_error is None:
        yield from translate_images(
            translation, preprocessor.source, reader, "Translating", encode_batch
        )
        return
    run_estimator = stored.load_estimator(reader.source, progress)
    scorer = stored.create_scorer(run_estimator, stored.load_scored_candidate(spec, translation))
    for image in scorer.score_images(reader):
        name = image.result.image
        yield name, encode_output(name, image.input, image.output), image.result


def _check_max_error(stored: StoredRun, max_error: float, names: list[str]) -> None:
    if not 0 <= max_error < math.inf:
        raise InputError(f"max_error={max_error} is out of range; errors run from 0 to 1.")
    stored.check_has_bound("Omit --max-error")
    for name in names:
        if name.casefold().startswith(f"{DOUBTFUL_DIRECTORY}/"):
            raise InputError(
                f"Input path {name!r} starts with the reserved directory '{DOUBTFUL_DIRECTORY}/'. "
                "Rename it or omit --max-error."
            )
