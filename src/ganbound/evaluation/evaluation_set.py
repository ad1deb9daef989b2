"""The inputs on which candidates are compared, and the measurement of one candidate on them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from ganbound.candidates.input_sample import (
    InputSample,
    SampleOutputs,
    choose_names,
    describe_unusable_outputs,
)
from ganbound.candidates.translations import NO_OUTPUT, StoredOutputs, Translation
from ganbound.errors import CandidateError, InputError
from ganbound.estimate.admissibility import Admissibility, AdmissibilityCheck
from ganbound.estimate.consistency import MIN_PAIR_COUNT, CcaConsistencyModel
from ganbound.estimate.defects import DEFECT_CHECKS
from ganbound.estimate.estimator import Predictions, sample_scored_pixels
from ganbound.estimate.sampling import (
    ImageSample,
    choose_pixel_count,
    sample_image,
    sample_pixels,
    stack_samples,
)
from ganbound.estimate.statistics import InputStatistics
from ganbound.evaluation.cached_outputs import CachedOutputs, OutputsMetadata
from ganbound.evaluation.run_estimator import RunEstimator
from ganbound.formats.pixels import Pixels
from ganbound.images.batches import batch_by_shape
from ganbound.images.channels import convert_pixel_channels
from ganbound.images.conversion import to_pixels, to_tensor
from ganbound.images.normalization import read_normalized_image
from ganbound.images.reader import ImageReader
from ganbound.images.resizing import resize_pixels
from ganbound.progress import Progress
from ganbound.schemas.codes import Flaw
from ganbound.storage.tensors import load_tensors, save_tensors
from ganbound.tensor_dicts import add_prefix, extract_prefixed, flatten_record, restore_record
from ganbound.training.parallel import LARGE_IMAGE_VALUE_COUNT, map_batches

# A model that fails on its hard inputs must not have them dropped from the comparison.
_MAX_FAILURE_FRACTION = 0.25
_INSPECTED_COUNT, _MAX_INSPECTED_AREA = 9, 2**22


@dataclass(frozen=True)
class EvaluationSet:
    run_estimator: RunEstimator
    sample: InputSample
    statistics: InputStatistics
    # By input name, the height and width at which its output is evaluated.
    shapes: dict[str, tuple[int, ...]]
    # The unchanged inputs' sampled pixels (N, P, C). None if the channels do not convert.
    input_pixels: Tensor | None
    # By reference name, crops of its outputs at the working size.
    reference_crops: dict[str, Tensor]

    @classmethod
    def from_sample(
        cls, run_estimator: RunEstimator, sample: InputSample, progress: Progress
    ) -> Self:
        source, target = sample.preprocessor.source, sample.preprocessor.target
        has_baseline = {source.channels, target.channels} in ({source.channels}, {1, 3})
        shapes: list[tuple[int, ...]] = []
        input_pixels: list[Tensor] = []
        crops: dict[str, list[Tensor]] = defaultdict(list)

        def read_input(index: int) -> Tensor:
            return run_estimator.scale_input(read_normalized_image(source, sample.images, index))

        pixel_count = choose_pixel_count(len(sample.names), read_input(0)[0].numel())

        def predict_batches(reader: ImageReader) -> Iterator[Predictions]:
            rows = reader.map_images("Measuring the references", read_input)
            batches = batch_by_shape((image for _, image in rows), lambda _: None, torch.numel)
            for predictions in map_batches(
                lambda batch: [run_estimator.predict_outputs(batch)],
                batches,
                lambda image: image.numel() >= LARGE_IMAGE_VALUE_COUNT,
            ):
                for row, image in enumerate(predictions.inputs):
                    for name, outputs in predictions.outputs.items():
                        crops[name].append(sample.crop_image(len(shapes), to_pixels(outputs[row])))
                    shapes.append(tuple(image.shape[1:]))
                    if has_baseline:
                        unchanged = convert_pixel_channels(to_pixels(image), target.channels)
                        input_pixels.append(sample_pixels(to_tensor(unchanged), pixel_count))
                yield predictions
            if reader.file_counts.skipped:
                raise InputError(
                    f"An input of {sample.images.label} is no longer readable."
                    f"{reader.first_skip_message}"
                )

        batches = predict_batches(ImageReader(sample.images, progress))
        statistics = run_estimator.estimator.summarize_inputs(batches, pixel_count)
        return cls(
            run_estimator,
            sample,
            statistics,
            dict(zip(sample.names, shapes, strict=True)),
            torch.stack(input_pixels) if has_baseline else None,
            {name: torch.stack(rows) for name, rows in crops.items()},
        )

    @classmethod
    def from_file(cls, path: Path, run_estimator: RunEstimator, sample: InputSample) -> Self:
        """Invert `write_file`, given the same estimator and sample."""
        tensors, _ = load_tensors(path)
        return cls(
            run_estimator,
            sample,
            restore_record(InputStatistics, tensors, "statistics"),
            dict(zip(sample.names, map(tuple, tensors["shapes"].tolist()), strict=True)),
            tensors.get("input_pixels"),
            extract_prefixed("reference_crops", tensors),
        )

    def write_file(self, path: Path, metadata: object) -> None:
        tensors = flatten_record(self.statistics, "statistics")
        tensors |= add_prefix("reference_crops", self.reference_crops)
        tensors["shapes"] = torch.tensor([*self.shapes.values()])
        if self.input_pixels is not None:
            tensors["input_pixels"] = self.input_pixels
        save_tensors(path, tensors, metadata)

    @cached_property
    def admissibility(self) -> AdmissibilityCheck:
        source, target = self.sample.preprocessor.source, self.sample.preprocessor.target
        diversity = self.sample.diversity * target.spread / source.spread
        check = self.run_estimator.adapt_admissibility(self.sample.crops)
        return replace(check, input_diversity=diversity)

    @cached_property
    def reference_admissibility(self) -> dict[str, Admissibility]:
        check_outputs = self.admissibility.check_outputs
        return {name: check_outputs(crops) for name, crops in self.reference_crops.items()}

    @cached_property
    def novelty(self) -> Tensor:
        return self.run_estimator.novelty_detector.compute_novelty(self.sample.novelty_features)

    @cached_property
    def _inspected_names(self) -> set[str]:
        """The inputs on which every candidate is checked for defects. Each is read once more."""
        names = [
            name for name, shape in self.shapes.items() if math.prod(shape) <= _MAX_INSPECTED_AREA
        ]
        return set(choose_names(names, _INSPECTED_COUNT))

    def measure_candidate(
        self,
        load_translation: Callable[[], Translation],
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> CachedOutputs:
        """Read or compute each output once, and keep only fixed-size samples of it."""
        estimator, inputs = self.run_estimator.estimator, self.statistics
        samples: dict[str, ImageSample] = {}
        error_terms: dict[str, Tensor] = {}
        defect_amplitudes: list[list[float]] = []
        row_by_name = {name: row for row, name in enumerate(self.sample.names)}
        downscaled_names: set[str] = set()

        def record_output(name: str, read_input: Callable[[], Pixels]) -> Pixels:
            output = translation(name, read_input)
            image = to_tensor(resize_pixels(output, *self.shapes[name]))
            if output[..., 0].size < image[0].numel():
                downscaled_names.add(name)
            pixel_count = inputs.matched_pixels.shape[1]
            samples[name] = sample_image(image, pixel_count, estimator.encoder.size)
            pixels = sample_scored_pixels(image), inputs.get_scored_pixels(row_by_name[name])
            error_terms[name] = estimator.measure_error_terms(*pixels)
            if name in self._inspected_names:
                defects = self.run_estimator.find_defects(read_input(), output, *pixels)
                defect_amplitudes.append([defects.get(defect, 0.0) for defect in DEFECT_CHECKS])
            return output

        try:
            translation = load_translation()
            outputs = self.sample.collect_outputs(record_output, on_progress)
        except CandidateError as error:
            return CachedOutputs.from_failure("broken", str(error))
        names, note = outputs.names, describe_unusable_outputs(outputs.skipped)
        if flaw := _find_collection_flaw(outputs):
            return CachedOutputs.from_failure(flaw, note)
        indices = torch.tensor([row_by_name[name] for name in names])
        model, mismatch = CcaConsistencyModel.fit(
            names, self.sample.select_images(names).grid_features, outputs.grid_features
        )
        terms = torch.stack([error_terms[name] for name in names])
        amplitudes = (
            torch.tensor(defect_amplitudes or [[0.0] * len(DEFECT_CHECKS)]).median(0).values
        )
        stacked = stack_samples(samples.pop(name) for name in names)
        mispaired = translation.mispaired_names if isinstance(translation, StoredOutputs) else ()
        return CachedOutputs(
            OutputsMetadata(
                names=names,
                note=note,
                diversity=outputs.diversity,
                is_downscaled=2 * len(downscaled_names) > len(names),
                mispaired_count=sum(name in mispaired for name in names),
            ),
            outputs.crops,
            estimator.summarize_outputs(inputs, stacked, indices, mismatch, terms, amplitudes),
            model,
        )

    def measure_unchanged_input(self) -> CachedOutputs | None:
        channel_count = self.sample.preprocessor.target.channels
        if self.input_pixels is None:
            return None
        return self.measure_candidate(
            lambda: lambda name, read_input: convert_pixel_channels(read_input(), channel_count)
        )


def _find_collection_flaw(outputs: SampleOutputs) -> Flaw | None:
    failure_count = sum(reason != NO_OUTPUT for reason in outputs.skipped.values())
    if not outputs.is_finite:
        return "not finite"
    if failure_count > _MAX_FAILURE_FRACTION * (failure_count + len(outputs.names)):
        return "broken"
    return "incomplete" if len(outputs.names) < MIN_PAIR_COUNT else None
