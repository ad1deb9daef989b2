"""The directory that holds the images, training states and measurements of one scale."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from benchmarks.datasets import resize_images, save_images, split_unpaired
from benchmarks.paper.scales import ModelSpec, Scale
from benchmarks.tasks import load_tensor
from ganbound import Progress
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.images.listing import find_image_files
from ganbound.images.sources import open_domains, open_source
from ganbound.runs.domains import read_domains
from ganbound.schemas.run_settings import RunSettings
from ganbound.storage.files import compute_digest, write_atomic
from ganbound.storage.run_directory import RunDirectory
from ganbound.training.schedule import Schedule
from ganbound.witnesses.context import TRAINING_STAGE, TrainingContext


@dataclass(frozen=True)
class ExperimentCache:
    directory: Path
    scale: Scale
    device: str

    def prepare_dataset(self, dataset_directory: Path) -> None:
        """Write the dataset's scaled images. Reject a cache of another scale or of other data."""
        paths = find_image_files(dataset_directory)
        file_sizes = {name: Path(path).stat().st_size for name, path in paths.items()}
        sizes = {name: value for name, value in asdict(self.scale).items() if name != "datasets"}
        digest = compute_digest([sizes, sorted(file_sizes.items())])
        digest_path = self.directory / dataset_directory.name / "digest.txt"
        if not digest_path.exists():
            self._write_images(dataset_directory)
            write_atomic(digest_path, digest)
        elif digest_path.read_text() != digest:
            raise SystemExit(f"{digest_path.parent} is of another scale or other data. Delete it.")

    def get_path(self, model: ModelSpec, name: str) -> Path:
        return self.directory / model.dataset / model.name / f"{name}.safetensors"

    def load_images(self, model: ModelSpec, role: str, channel_count: int) -> Tensor:
        """Return the center squares (N, `channel_count`, size, size) of the images of `role`."""
        images = load_tensor(self.directory / model.dataset / role, channel_count)
        size = self.scale.size
        top, left = ((length - size) // 2 for length in images.shape[2:])
        return images[..., top : top + size, left : left + size]

    def count_epoch_steps(self, model: ModelSpec) -> int:
        settings = self.scale.settings | dict(model.overrides)
        return math.ceil(self.scale.image_count / settings["batch_size"])

    @contextmanager
    def open_context(self, model: ModelSpec, step_count: int) -> Iterator[TrainingContext]:
        """Yield a context with the settings of `model`, and a stage of `step_count` steps."""
        scale, directory = self.scale, self.directory / model.dataset
        settings = RunSettings(
            preset="paper", method=model.method, size=scale.size, fit="crop", **scale.settings
        )
        # Not validated: generators of five or more layers pad an image below 64 px.
        settings = settings.model_copy(update=dict(model.overrides))
        sources = open_domains(directory / "source", directory / "target")
        with read_domains(sources, settings, Progress()) as domains:
            yield TrainingContext(
                settings,
                domains,
                DomainSample.from_domains(domains, settings.threshold),
                RunDirectory(directory / model.name),
                Schedule({TRAINING_STAGE: 1}, step_count, math.inf, Progress()),
                torch.device(self.device),
            )

    def _write_images(self, dataset_directory: Path) -> None:
        """As in the paper, `inputs` are training images. Their `truth` is not in `target`."""
        scale = self.scale
        with TemporaryDirectory() as split_directory:
            split_unpaired(dataset_directory / "train", Path(split_directory))
            for role, half, count in (
                ("source", "source:left", scale.image_count),
                ("target", "target:right", scale.image_count),
                ("inputs", "source:left", scale.input_count),
                ("truth", "source:right", scale.input_count),
            ):
                images = open_source(f"{split_directory}/{half}", role)
                indices = choose_image_indices(len(images.names), scale.image_count)
                for position in choose_image_indices(len(indices), count):
                    index = indices[position]
                    resized = resize_images(images.load_pixels(index)[None], scale.size)
                    directory = self.directory / dataset_directory.name / role
                    save_images(directory, [images.names[index]], resized)


def choose_image_indices(total_count: int, count: int) -> list[int]:
    """Return at most `count` evenly spaced indices below `total_count`."""
    return sorted({index * total_count // count for index in range(count)})
