"""The estimator: fitted once to two unrelated sets, then applied to any candidate's outputs."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor

from ganbound.estimate.comparison import Comparison
from ganbound.estimate.config import PIXEL_CONFIG, PRETRAINED_CONFIG, EstimatorConfig
from ganbound.estimate.encoders import Encoder
from ganbound.estimate.error_terms import TERM_NAMES, add_detail_map, iterate_error_terms
from ganbound.estimate.ranking import Eligibility, Ranking, compute_ranking
from ganbound.estimate.references import REFERENCE_TYPES, Reference
from ganbound.estimate.references.nearest_patch import NearestPatchReference
from ganbound.estimate.references.training_sets import TrainingSets
from ganbound.estimate.sampling import (
    ImageSample,
    get_patch_centres,
    make_thumbnail,
    sample_patches,
    sample_pixels,
)
from ganbound.estimate.statistics import (
    FeatureStatistics,
    InputStatistics,
    OutputStatistics,
    PixelStatistics,
    TargetStatistics,
    compute_image_tones,
)
from ganbound.estimate.task_detection import ThumbnailSet, detect_redrawing
from ganbound.estimate.transport import PatchMoments, PatchTransport
from ganbound.metrics.distances import LOSS_EXPONENT, Loss, compute_pixel_correlations
from ganbound.tensor_dicts import flatten_record, restore_record

# Outputs per candidate that go through the encoder, which is the largest cost of an audit.
MAX_ENCODED_OUTPUTS = 32
# An image is scored on this many pixels in every command, so that its score is the same in all.
SCORED_PIXEL_COUNT = 2**12


class Predictions(NamedTuple):
    """What the stored references make of a batch of inputs."""

    inputs: Sequence[Tensor]
    tokens: Tensor
    # By reference name, one image per input.
    outputs: Mapping[str, Sequence[Tensor]]

    def iterate_images(self) -> Iterator[dict[str, Tensor]]:
        """Yield, for each input, the outputs by reference name."""
        for images in zip(*self.outputs.values(), strict=True):
            yield dict(zip(self.outputs, images, strict=True))


@dataclass(frozen=True)
class Estimator:
    encoder: Encoder
    target: TargetStatistics
    references: Mapping[str, Reference]
    loss: Loss

    @classmethod
    def fit(
        cls,
        source: ImageSample,
        target: ImageSample,
        encoder: Encoder,
        loss: Loss = "l1",
        has_inverted_tones: bool = False,
    ) -> Self:
        """Fit to samples of the two sets, whose thumbnails have `encoder.size`."""
        source_tokens = encoder.extract_tokens(source.thumbnail)
        target_tokens, embeddings = encoder.extract_features(target.thumbnail)
        sets = TrainingSets(source, target, source_tokens, target_tokens, has_inverted_tones)
        references = {name: kind.fit(sets) for name, kind in REFERENCE_TYPES.items()}
        is_redrawing = detect_redrawing(
            ThumbnailSet(source.thumbnail, source_tokens),
            ThumbnailSet(target.thumbnail, target_tokens),
            encoder,
            has_inverted_tones,
        )
        return cls(encoder, TargetStatistics.fit(sets, embeddings, is_redrawing), references, loss)

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Tensor], encoder: Encoder, loss: Loss) -> Self:
        return cls(
            encoder,
            restore_record(TargetStatistics, state, "target"),
            {name: restore_record(kind, state, name) for name, kind in REFERENCE_TYPES.items()},
            loss,
        )

    def state_dict(self) -> dict[str, Tensor]:
        """Everything that `fit` computed. The encoder is stored elsewhere."""
        state = flatten_record(self.target, "target")
        for name in REFERENCE_TYPES:
            state |= flatten_record(self.references[name], name)
        return state

    @property
    def config(self) -> EstimatorConfig:
        return PRETRAINED_CONFIG if self.encoder.is_pretrained else PIXEL_CONFIG

    @property
    def exponent(self) -> int:
        return LOSS_EXPONENT[self.loss]

    def predict_outputs(self, inputs: Sequence[Tensor]) -> Predictions:
        """Apply every reference to `inputs`, each (C, H, W) in 0..1 at the native resolution."""
        thumbnails = [make_thumbnail(image, self.encoder.size) for image in inputs]
        tokens = self.encoder.extract_tokens(torch.stack(thumbnails))
        outputs = {
            name: each.predict_outputs(inputs, tokens) for name, each in self.references.items()
        }
        return Predictions(inputs, tokens, outputs)

    def summarize_inputs(self, batches: Iterable[Predictions], pixel_count: int) -> InputStatistics:
        """Reduce the evaluation inputs to `pixel_count` pixels each, one batch at a time."""
        patches, token_quantiles, scored_pixels, checksums = [], [], [], []
        reference_pixels: dict[str, list[Tensor]] = defaultdict(list)
        for batch in batches:
            patches += [sample_patches(image, pixel_count) for image in batch.inputs]
            token_quantiles.append(self.target.tokens.project_vectors(batch.tokens))
            for name, images in batch.outputs.items():
                reference_pixels[name] += [sample_pixels(image, pixel_count) for image in images]
            for references in batch.iterate_images():
                scored_pixels.append(sample_reference_pixels(add_detail_map(references)))
            checksums += [compute_input_checksum(image) for image in batch.inputs]
        matched = self.target.match_tones(torch.stack(patches))
        return InputStatistics(
            get_patch_centres(matched).clone(),
            torch.cat(token_quantiles),
            self.target.moments.apply_shift(
                self.target.source_moments, PatchMoments.from_patches(matched)
            ),
            {name: torch.stack(pixels) for name, pixels in reference_pixels.items()},
            {name: torch.stack([x[name] for x in scored_pixels]) for name in scored_pixels[0]},
            torch.tensor(checksums),
        )

    def summarize_outputs(
        self,
        inputs: InputStatistics,
        outputs: ImageSample,
        indices: Tensor,
        mismatch: Tensor,
        error_terms: Tensor,
        defect_amplitudes: Tensor,
    ) -> OutputStatistics:
        """Reduce one candidate's `outputs`, which belong to the rows `indices` of `inputs`."""
        target, patches = self.target, outputs.patches
        pixels = get_patch_centres(patches)
        # Darker or busier inputs have darker or busier true outputs, as far as outputs follow them.
        correlation = float(
            compute_pixel_correlations(pixels[None], inputs.matched_pixels[indices][None]).clamp(
                0, 1
            )
        )
        moments = target.moments.interpolate_moments(inputs.shifted_moments, correlation)
        filtered = inputs.reference_pixels["linear_filter"][indices]
        images = PixelStatistics(
            indices,
            pixels.half(),
            PatchTransport.fit(patches, moments)[1].half(),
            target.textures.project_vectors(patches.flatten(2)),
            target.image_tones.project_vectors(compute_image_tones(patches)),
            mismatch,
            error_terms,
            compute_pixel_correlations(*(x - x.mean(1, keepdim=True) for x in (pixels, filtered))),
            inputs.checksums[indices],
        )
        # One fixed order of the inputs, so that all candidates encode the same ones.
        generator = torch.Generator().manual_seed(0)
        priorities = torch.randperm(len(inputs.matched_pixels), generator=generator)
        rows = priorities[indices].argsort()[:MAX_ENCODED_OUTPUTS].sort().values
        tokens, embeddings = self.encoder.extract_features(outputs.thumbnail[rows])
        index = cast(NearestPatchReference, self.references["nearest_patch"]).target_index
        nearest = index.compute_nearest_distances(tokens[:, ::2])  # Half of them say as much.
        features = FeatureStatistics(
            indices[rows], target.tokens.project_vectors(tokens).half(), nearest, embeddings
        )
        return OutputStatistics(images, features, defect_amplitudes)

    def iterate_error_terms(
        self, output: Tensor, references: Mapping[str, Tensor]
    ) -> Iterator[Tensor]:
        return iterate_error_terms(output, references, self.target.task, self.exponent)

    def measure_error_terms(self, pixels: Tensor, references: Mapping[str, Tensor]) -> Tensor:
        """Return one output's TERM_NAMES in pixel units. No other candidate affects them.

        The arguments are results of `sample_scored_pixels` and `sample_reference_pixels`.
        """
        means = [term.mean() for term in self.iterate_error_terms(pixels.float(), references)]
        return torch.stack(means) ** (1 / self.exponent)

    def compute_distances(self, terms: Tensor, mismatch: Tensor) -> Tensor:
        """Return each image's distance (N,) to the stored references, raised by its mismatch."""
        config = self.config
        weights = torch.tensor([config.image_weights.get(name, 0.0) for name in TERM_NAMES])
        return (terms @ weights * (config.mismatch_exponent * mismatch**2).exp()) ** self.exponent

    def rank_candidates(
        self,
        inputs: InputStatistics,
        candidates: Sequence[OutputStatistics],
        eligibility: Eligibility,
        admissible_references: list[str],
        target_diversity: float,
        expected_errors: Mapping[int, float],
    ) -> Ranking:
        """The result depends on the whole list, because candidates are each other's references."""
        comparison = Comparison(self.target, inputs, candidates, self.loss, expected_errors)
        return compute_ranking(
            comparison, eligibility, admissible_references, target_diversity, self.config
        )


def sample_scored_pixels(image: Tensor) -> Tensor:
    """Return (C, SCORED_PIXEL_COUNT) in half precision, from `image` (C, H, W)."""
    return sample_pixels(image, SCORED_PIXEL_COUNT).T.half().contiguous()


def sample_reference_pixels(references: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`references` is a result of `add_detail_map`."""
    return {name: sample_scored_pixels(image) for name, image in references.items()}


def compute_input_checksum(image: Tensor) -> int:
    """Identifies an input (C, H, W), at the size of the evaluation, in a later command."""
    return zlib.crc32(sample_scored_pixels(image).numpy().data, image.numel())
