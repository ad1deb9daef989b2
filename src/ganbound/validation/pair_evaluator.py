"""Runs a stored run's candidates on true pairs."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ganbound.candidates.input_sample import choose_names, get_indices
from ganbound.candidates.loaders import LoadContext, get_loader, reload_translation
from ganbound.candidates.translations import StoredOutputs, Translation
from ganbound.errors import CandidateError
from ganbound.evaluation.image_scoring import ScoredImage
from ganbound.evaluation.run_estimator import RunEstimator
from ganbound.formats.pixels import Pixels
from ganbound.images.batches import batch_by_shape
from ganbound.images.matching import format_examples
from ganbound.images.normalization import read_normalized_image
from ganbound.images.reader import ImageReader
from ganbound.metrics.agreement import FloatArray
from ganbound.progress import Progress
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.aggregation import compute_mean
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.codes import MAX_RELATED_MISMATCH
from ganbound.validation.true_errors import (
    METRIC_FIELDS,
    ImagePair,
    compute_masked_true_error,
    compute_true_error,
    measure_translations,
)
from ganbound.validation.true_pairs import TruePairs

_INPUT_CHECK_SAMPLE_SIZE = 16


@dataclass(frozen=True)
class PairEvaluator:
    stored_run: StoredRun
    run_estimator: RunEstimator
    pairs: TruePairs
    load_context: LoadContext
    progress: Progress
    # Which candidates and pairs were excluded, and why.
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_run(
        cls, stored_run: StoredRun, pairs: TruePairs, objects: Mapping[str, Any], progress: Progress
    ) -> Self:
        """`objects` are an audit's in-memory candidates, by name."""
        context = LoadContext(stored_run.preprocessor, stored_run.device, objects)
        run_estimator = stored_run.load_estimator(pairs.inputs, progress)
        return cls(stored_run, run_estimator, pairs, context, progress)

    def score_pairs(
        self, spec: CandidateSpec, reader: ImageReader
    ) -> Iterator[tuple[ScoredImage, Pixels]]:
        """Yield each image of `reader`, with its true error set, and its true output."""
        translation = reload_translation(spec, self.pairs.inputs, self.load_context)
        pending_truth: dict[str, Pixels] = {}

        def translate_and_read_truth(name: str, read_input: Callable[[], Pixels]) -> Pixels:
            # This runs within the reader, which thus skips and counts an unreadable true output.
            truth, output = self._read_truth(name, read_input), translation(name, read_input)
            pending_truth[name] = truth
            return output

        candidate = self.stored_run.load_scored_candidate(spec, translate_and_read_truth)
        scorer = self.stored_run.create_scorer(self.run_estimator, candidate)
        loss = self.stored_run.manifest.settings.loss
        for image in replace(scorer, masks=self.pairs.masks).score_images(reader):
            result, truth = image.result, pending_truth.pop(image.result.image)
            result.true_error = compute_true_error(image.output, truth, loss)
            if result.in_mask and image.mask is not None:
                error = compute_masked_true_error(image.mask, image.output, truth, loss)
                result.in_mask.true_error = error
            yield image, truth

    def score_named_pairs(
        self, spec: CandidateSpec, names: list[str]
    ) -> Iterator[tuple[ScoredImage, Pixels]]:
        """`score_pairs` for the inputs `names`, without progress reports."""
        images = self.pairs.inputs.select_images(names)
        return self.score_pairs(spec, ImageReader(images, Progress()))

    def compute_true_metrics(
        self,
        names: list[str],
        specs: Sequence[CandidateSpec],
        baselines: Mapping[str, Translation],
        ssim_names: Collection[str],
    ) -> dict[str, FloatArray]:
        """Return, by candidate or baseline, a row of METRIC_FIELDS for each of the inputs `names`.

        It is NaN without an output. A candidate that cannot be loaded is omitted, with a note.
        Only the candidates `ssim_names` get an SSIM.
        """
        # Small candidates share one pass over the images. Large models are loaded one at a time.
        large = [spec for spec in specs if get_loader(spec).is_memory_intensive]
        small = [spec for spec in specs if not get_loader(spec).is_memory_intensive]
        measure = partial(self._measure_translations, names, ssim_names)
        metrics = measure(self._load_translations(small) | dict(baselines))
        for spec in large:
            metrics |= measure(self._load_translations([spec]))
        return metrics

    @cached_property
    def mismatched_candidates(self) -> list[str]:
        """All directories of outputs, if the inputs match the audited ones only by name."""
        specs = self.stored_run.specs
        mismatch_by_name = {
            candidate.name: candidate.mismatch
            for candidate in self.stored_run.finished_result.candidates
            if candidate.mismatch is not None
            and candidate.name in specs
            and get_loader(specs[candidate.name]).is_image_directory
        }
        names = choose_names(self.pairs.truth.names, _INPUT_CHECK_SAMPLE_SIZE)
        # All had the same inputs, so it suffices to test the one with the lowest mismatch.
        for name, audited_mismatch in sorted(mismatch_by_name.items(), key=lambda item: item[1]):
            with suppress(CandidateError):
                scored = self.score_named_pairs(specs[name], names)
                mismatch = compute_mean(image.result.mismatch for image, _ in scored)
                if mismatch is not None:
                    has_other_inputs = audited_mismatch <= MAX_RELATED_MISMATCH < mismatch
                    return [*mismatch_by_name] if has_other_inputs else []
        return []

    def describe_mismatched_candidates(self) -> str:
        return (
            f"The outputs of {format_examples(self.mismatched_candidates)} are unrelated to the "
            f"images with the same names in {self.pairs.inputs.label}. They require the inputs "
            "that were audited."
        )

    @cached_property
    def _read_truth(self) -> StoredOutputs:
        return StoredOutputs(self.pairs.truth, self.stored_run.preprocessor.target, "true output")

    def _load_translations(self, specs: Sequence[CandidateSpec]) -> dict[str, Translation]:
        translations, inputs = {}, self.pairs.inputs
        for spec in specs:
            try:
                translations[spec.name] = reload_translation(spec, inputs, self.load_context)
            except CandidateError as error:
                self.notes.append(f"{spec.name} is excluded. {error}")
        return translations

    def _measure_translations(
        self, names: list[str], ssim_names: Collection[str], translations: Mapping[str, Translation]
    ) -> dict[str, FloatArray]:
        if not translations:
            return {}
        images, source = self.pairs.inputs.select_images(names), self.stored_run.preprocessor.source
        loss = self.stored_run.manifest.settings.loss

        def read_pair(index: int) -> ImagePair:
            image = read_normalized_image(source, images, index)
            return ImagePair(names[index], image, self._read_truth(names[index], lambda: image))

        rows = ImageReader(images, self.progress).map_images("Measuring candidates", read_pair)
        pairs = (pair for _, pair in rows)
        metrics = np.full((len(translations), len(names), len(METRIC_FIELDS)), np.nan)
        for batch in batch_by_shape(pairs, ImagePair.get_shapes, ImagePair.count_values):
            columns = get_indices([pair.name for pair in batch], names)
            metrics[:, columns] = measure_translations(batch, translations, loss, ssim_names)
        return dict(zip(translations, metrics, strict=True))
