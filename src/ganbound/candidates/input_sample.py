"""The inputs on which candidates are compared, and a candidate's outputs for them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ganbound.candidates.preprocessor import ImageViews, Preprocessor
from ganbound.candidates.translations import NO_OUTPUT, OUTPUT_NOT_FINITE, Translation
from ganbound.estimate.novelty import extract_novelty_features
from ganbound.formats.pixels import Pixels
from ganbound.images.batches import collate_rows
from ganbound.images.conversion import to_tensor
from ganbound.images.file_counts import FileCounts
from ganbound.images.normalization import normalize_image, read_normalized_image
from ganbound.images.reader import ImageReader
from ganbound.images.resizing import resize_pixels
from ganbound.images.sources import ImageSource
from ganbound.images.statistics import compute_checksum
from ganbound.metrics.distances import compute_mean_pairwise_distance
from ganbound.metrics.grid_features import extract_grid_features
from ganbound.progress import Progress
from ganbound.storage.files import compute_digest

MIN_SAMPLE_SIZE = 16

_MAX_SAMPLE_SIZE = 256
_MAX_SAMPLE_PIXELS = 2**22
# Diversity is measured on this many evenly spaced pixels along each side of an output.
_DIVERSITY_GRID_SIZE = 16


@dataclass(frozen=True)
class SampleOutputs:
    """A candidate's outputs for those inputs of an `InputSample` that have a usable one."""

    names: list[str]
    # (N, C, size, size), at the positions of the input crops. Empty if `names` is.
    crops: Tensor
    grid_features: Tensor
    # The mean pairwise distance of whole outputs. Crops at different positions cannot measure it.
    diversity: float
    # The reason for each input that is not in `names`.
    skipped: dict[str, str]

    @property
    def is_finite(self) -> bool:
        return OUTPUT_NOT_FINITE not in self.skipped.values()


@dataclass(frozen=True)
class InputSample:
    """For each input, one fixed crop at the working resolution, and whole-image features."""

    preprocessor: Preprocessor
    images: ImageSource
    file_counts: FileCounts
    # A digest of the pixels that `from_images` read.
    fingerprint: str
    # (N, 4): the working height and width, and the crop's top and left.
    frames: Tensor
    # (N, C, size, size), in 0..1.
    crops: Tensor
    grid_features: Tensor
    novelty_features: Tensor
    # The mean pairwise distance of the whole inputs that `from_images` read.
    diversity: float

    @classmethod
    def from_images(
        cls, preprocessor: Preprocessor, images: ImageSource, progress: Progress
    ) -> Self:
        """Read `images`, skipping unreadable ones. Raises InputError if none is readable."""
        size, source = preprocessor.settings.size, preprocessor.source
        reader, rng = ImageReader(images, progress), np.random.default_rng(0)
        checksums = {}

        def read_views(index: int) -> ImageViews:
            pixels = images.read_image(index)
            checksums[index] = compute_checksum(pixels)
            return preprocessor.create_views(
                normalize_image(source, pixels, images.get_volume(index))
            )

        def iterate_rows() -> Iterator[tuple[str, Tensor, Tensor, Tensor, Tensor]]:
            for name, views in reader.map_images("Reading the inputs", read_views):
                height, width = views.working.shape[1:]
                top, left = (int(rng.integers(side - size + 1)) for side in (height, width))
                frame = torch.tensor([height, width, top, left])
                crop = _crop_square(views.working, top, left, size)
                yield name, _subsample_image(views.working), frame, crop, views.thumbnail

        names, batches = [], []
        for batch_names, (subsampled, frames, crops, thumbnails) in collate_rows(iterate_rows()):
            names += batch_names
            grid_features = extract_grid_features(thumbnails, source.spread)
            novelty_features = extract_novelty_features(thumbnails)
            batches.append((subsampled, frames, crops, grid_features, novelty_features))
        reader.check_any_used("read")
        subsampled, frames, crops, grid_features, novelty_features = map(
            torch.cat, zip(*batches, strict=True)
        )
        fingerprint = compute_digest([checksums[index] for index in sorted(checksums)])
        return cls(
            preprocessor,
            images.select_images(names),
            reader.file_counts,
            fingerprint,
            frames,
            crops,
            grid_features,
            novelty_features,
            compute_mean_pairwise_distance(subsampled),
        )

    @property
    def names(self) -> list[str]:
        return self.images.names

    def select_images(self, names: list[str]) -> Self:
        """Return the rows of `names`, in that order."""
        if names == self.names:
            return self
        indices = get_indices(names, self.names)
        return replace(
            self,
            images=self.images.select_images(names),
            frames=self.frames[indices],
            crops=self.crops[indices],
            grid_features=self.grid_features[indices],
            novelty_features=self.novelty_features[indices],
        )

    def crop_image(self, index: int, pixels: Pixels) -> Tensor:
        """Return the crop of row `index` from a whole image (H, W, C) of any resolution."""
        height, width, top, left = self.frames[index].tolist()
        working = to_tensor(resize_pixels(pixels, height, width))
        return _crop_square(working, top, left, self.preprocessor.settings.size)

    def collect_outputs(
        self, translation: Translation, on_progress: Callable[[float], None] = lambda _: None
    ) -> SampleOutputs:
        """Run `translation` on each input. `on_progress` receives the completed fraction."""
        source, target = self.preprocessor.source, self.preprocessor.target
        size = self.preprocessor.settings.size

        def read_output(index: int) -> tuple[Tensor, Tensor, Tensor]:
            height, width, top, left = self.frames[index].tolist()
            output = translation(
                self.names[index], lambda: read_normalized_image(source, self.images, index)
            )
            working, thumbnail = ImageViews.from_image(output, (height, width))
            return _crop_square(working, top, left, size), _subsample_image(working), thumbnail

        reader = ImageReader(self.images, Progress())
        rows = ((name, *tensors) for name, tensors in reader.map_images("", read_output))
        names: list[str] = []
        batches = []
        for batch_names, (crops, subsampled, thumbnails) in collate_rows(rows):
            names += batch_names
            batches.append((crops, subsampled, extract_grid_features(thumbnails, target.spread)))
            on_progress(len(names) / len(self.names))
        skipped = reader.file_counts.skipped_files
        if not names:
            return SampleOutputs([], torch.empty(0), torch.empty(0), 0.0, skipped)
        crops, subsampled, grid_features = map(torch.cat, zip(*batches, strict=True))
        diversity = compute_mean_pairwise_distance(subsampled)
        return SampleOutputs(names, crops, grid_features, diversity, skipped)


def compute_max_image_count(size: int, max_pixels: int = _MAX_SAMPLE_PIXELS) -> int:
    """Return how many crops of side `size` fit into `max_pixels`, clamped to 16..256."""
    return min(_MAX_SAMPLE_SIZE, max(MIN_SAMPLE_SIZE, max_pixels // size**2))


def choose_names(
    names: Sequence[str], count: int, output_name_sets: Sequence[Collection[str]] = ()
) -> list[str]:
    """Return a deterministic random subset of `count` names, in their original order.

    Names that occur in more of `output_name_sets` are preferred.
    """
    order = np.random.default_rng(0).permutation(len(names)).tolist()
    order.sort(key=lambda index: -sum(names[index] in name_set for name_set in output_name_sets))
    return [names[index] for index in sorted(order[:count])]


def get_indices(names: Sequence[str], all_names: Sequence[str]) -> list[int]:
    """Return the index in `all_names` of each of `names`."""
    index_by_name = {name: index for index, name in enumerate(all_names)}
    return [index_by_name[name] for name in names]


def describe_unusable_outputs(skipped: Mapping[str, str]) -> str:
    """Summarize `SampleOutputs.skipped`, without missing outputs. Empty if none remain."""
    failures = [(name, reason) for name, reason in skipped.items() if reason != NO_OUTPUT]
    if not failures:
        return ""
    name, reason = failures[0]
    return f"Unusable outputs: {len(failures)}. The first is for {name}: {reason}."


def _crop_square(image: Tensor, top: int, left: int, size: int) -> Tensor:
    # A copy, so that a large image can be freed.
    return image[:, top : top + size, left : left + size].clone()


def _subsample_image(image: Tensor) -> Tensor:
    row_step, column_step = (side // _DIVERSITY_GRID_SIZE for side in image.shape[1:])
    strided = image[:, ::row_step, ::column_step]
    return _crop_square(strided, 0, 0, _DIVERSITY_GRID_SIZE)
