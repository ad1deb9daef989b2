"""The options, generated images and trained run that the speed benchmarks have in common."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import ganbound
from ganbound.images.shapes import draw_pairs

_MIN_COUNT = 8
_NOISE_LEVELS = 4
# ganbound does not cache files that were modified more recently.
_MIN_FILE_AGE_SECONDS = 2


@dataclass(frozen=True)
class Workspace:
    directory: Path
    device: str
    # None for ganbound's default.
    encoder: str | None
    repeat_count: int
    scale: float

    @property
    def run_settings(self) -> dict[str, str]:
        """For the commands that create a run."""
        return {"device": self.device} | ({"encoder": self.encoder} if self.encoder else {})

    def scale_count(self, full_count: int) -> int:
        return max(_MIN_COUNT, round(full_count * self.scale))

    def clear_path(self, name: str) -> Path:
        """Return the path of the subdirectory `name`, after deleting it if it exists."""
        shutil.rmtree(path := self.directory / name, ignore_errors=True)
        return path

    @contextmanager
    def stage_directory(self, destination: Path) -> Iterator[Path]:
        """Yield an empty directory that becomes `destination` only if the block completes."""
        (staging_directory := self.clear_path("staging")).mkdir(parents=True)
        yield staging_directory
        staging_directory.rename(destination)

    def generate_images(self, role: str, image_count: int, size: int) -> Path:
        """Return a directory of the demo task's images, with noise, writing it on first use.

        `role` is "source" (JPEG), "truth" (their true outputs, PNG) or "target" (unrelated, PNG).
        """
        directory = self.directory / f"{role}-{image_count}x{size}"
        if directory.exists():
            return directory
        inputs, outputs = draw_pairs(image_count, seed=72 if role == "target" else 71)
        images, suffix = (inputs, "jpg") if role == "source" else (outputs, "png")
        noise = np.random.default_rng(0).integers(0, _NOISE_LEVELS, (2 * size, size, 3), np.uint8)
        with self.stage_directory(directory) as staging_directory:
            for index, image in enumerate(images):
                enlarged = cv2.resize(image, (size, size), interpolation=cv2.INTER_CUBIC)
                noisy = cv2.add(enlarged, noise[index % size :][:size])
                cv2.imwrite(staging_directory / f"{index:05d}.{suffix}", noisy)
        time.sleep(_MIN_FILE_AGE_SECONDS)
        return directory

    def generate_domains(self, image_count: int, size: int) -> list[Path]:
        return [self.generate_images(role, image_count, size) for role in ("source", "target")]

    def train_run(self, fit: str = "scale") -> Path:
        """Return a short run of the default networks, whose speed is independent of weights."""
        image_count = self.scale_count(100)
        out = self.directory / f"run-{fit}-{image_count}-{Path(self.encoder or 'default').name}"
        settings = {"fit": fit, "size": 64, "epochs": 2, "threshold": 50, "encoder": self.encoder}
        return ganbound.train(*self.generate_domains(image_count, 64), out=out, **settings).run


def format_options(settings: dict[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in settings.items()]
