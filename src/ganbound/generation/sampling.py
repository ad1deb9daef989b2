"""Draws images from a checkpoint of a stored run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch

from ganbound.candidates.checkpoints import load_generator_mixture
from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels
from ganbound.images.conversion import to_pixels
from ganbound.images.domain import Domain
from ganbound.nets.dcgan import GeneratorMixture, LatentCodes
from ganbound.progress import Progress
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.command_settings import GenerateSettings

# Every batch is full, so that an image does not depend on `count`.
_BATCH_SIZE = 64


@dataclass(frozen=True)
class ImageSampler:
    checkpoint_name: str
    generator: GeneratorMixture
    domain: Domain
    # [""] for an unconditional generator.
    class_names: list[str]

    @classmethod
    def from_run(cls, stored_run: StoredRun, checkpoint_name: str) -> Self:
        settings, source = stored_run.manifest.settings, stored_run.manifest.source
        class_names = [*source.classes] or [""]
        generator = load_generator_mixture(
            stored_run.directory.get_checkpoint_path(checkpoint_name),
            settings,
            source.domain.channels,
            settings.size,
            len(class_names),
            stored_run.device,
        )
        return cls(checkpoint_name, generator, source.domain, class_names)

    def get_labels(self, only: str | None) -> torch.Tensor:
        """Return the label of the class `only` or, for None, the labels of all classes."""
        if only is None:
            return torch.arange(len(self.class_names))
        if only not in self.class_names:
            names = ", ".join(self.class_names) or "none, since it was trained without --classes"
            raise InputError(f"only={only!r} is not a class of the run. It has: {names}.")
        return torch.tensor([self.class_names.index(only)])

    def draw_images(
        self, labels: torch.Tensor, settings: GenerateSettings, progress: Progress
    ) -> Iterator[tuple[str, Pixels]]:
        """Yield each image's relative path, without a suffix, and its pixels in `domain`.

        The images cycle through the class `labels`.
        """
        rng = torch.Generator().manual_seed(settings.seed)
        for start in range(0, settings.count, _BATCH_SIZE):
            progress.update("Generating", start / settings.count)
            batch_labels = labels[torch.arange(start, start + _BATCH_SIZE) % len(labels)]
            images = self.generator(LatentCodes.from_labels(batch_labels, rng))
            if not images.sum().isfinite():
                raise InputError(
                    f"Checkpoint {self.checkpoint_name!r} has diverged: its outputs are not "
                    "finite. Pass another as --checkpoint."
                )
            rows = zip(range(start, settings.count), batch_labels, images, strict=False)
            for index, label, image in rows:
                stem = f"{self.class_names[label]}/{index:06d}".lstrip("/")
                yield stem, self.domain.from_unit_range(to_pixels(image))
