"""The lecture's mode collapse experiment: eight Gaussians on a ring.

The points are images of one pixel with two channels. The methods, their sampling and their
training loop are ganbound's own; only the networks are small perceptrons.
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby, product
from multiprocessing import get_context
from statistics import fmean

import torch
from torch import Tensor, nn

from benchmarks.tables import Row, format_table, write_rows
from ganbound import Progress
from ganbound.images.batches import Domains
from ganbound.images.image_set import ImageSet
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import ImageSource
from ganbound.methods.adagan import AdaGAN
from ganbound.methods.dcgan import DCGAN
from ganbound.methods.settings import MethodSettings
from ganbound.nets.dcgan import LatentCodes
from ganbound.training.trainer import Trainer

MODE_COUNT, RADIUS, MODE_STD = 8, 2.0, 0.02
POINT_COUNT, SAMPLE_COUNT = 2048, 5000
# A mode is covered if this fraction of all samples is within 3 standard deviations of it.
MIN_MODE_FRACTION = 0.01
MODE_CENTERS = RADIUS * torch.view_as_real(
    torch.exp(2j * math.pi * torch.arange(MODE_COUNT) / MODE_COUNT)
)

_NOISE_SIZE, _HIDDEN_SIZE = 2, 64


class PointGenerator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = _build_perceptron(_NOISE_SIZE, 2)

    def forward(self, noise: Tensor, labels: Tensor) -> Tensor:
        return _to_unit_range(self.layers(noise[:, :_NOISE_SIZE]))[..., None, None]


class PointDiscriminator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = _build_perceptron(2, 1)

    def forward(self, points: Tensor, labels: Tensor) -> Tensor:
        return self.layers(_from_unit_range(points))[:, 0]


class PerceptronMixin:
    build_generator = staticmethod(PointGenerator)
    build_discriminator = build_mixture_discriminator = staticmethod(PointDiscriminator)


class PointGAN(PerceptronMixin, DCGAN):
    pass


class PointAdaGAN(PerceptronMixin, AdaGAN):
    pass


def compare_mode_coverage(options: argparse.Namespace) -> None:
    """Count the modes of a ring of Gaussians that AdaGAN and one GAN cover, in as many steps."""
    cases = product(("dcgan", "adagan"), options.losses, options.seeds)
    measure = partial(measure_case, step_count=options.steps, component_count=options.components)
    with ProcessPoolExecutor(None, get_context("spawn"), torch.set_num_threads, (1,)) as executor:
        rows = [*executor.map(measure, *zip(*cases, strict=True))]
    if options.results:
        write_rows(options.results, rows)
    print(format_summary(rows))


def measure_case(
    method: str, gan_loss: str, seed: int, step_count: int, component_count: int
) -> Row:
    overrides = {"components": component_count} if method == "adagan" else {}
    settings = MethodSettings(method=method, gan_loss=gan_loss, batch_size=64, **overrides)
    coverage = compute_mode_coverage(train_and_sample(settings, seed, step_count))
    return {"method": method, "gan_loss": gan_loss, "seed": seed} | coverage


def train_and_sample(settings: MethodSettings, seed: int, step_count: int) -> Tensor:
    """Train on the ring, and return generated points (SAMPLE_COUNT, 2)."""
    rng = torch.Generator().manual_seed(seed)
    noise = MODE_STD * torch.randn(POINT_COUNT, 2, generator=rng)
    points = MODE_CENTERS.repeat(POINT_COUNT // MODE_COUNT, 1) + noise
    pixels = _to_unit_range(points).view(-1, 1, 1, 2).numpy()
    source = ImageSource("the ring", [*map(str, range(POINT_COUNT))], pixels.__getitem__)
    with ImageSet(source, ImageSettings.model_construct(size=1), Progress()) as images:
        domains = Domains(images, images)
        build_method = partial(PointAdaGAN if settings.components else PointGAN, settings, domains)
        trainer = Trainer(build_method, domains.sample_batch, seed, torch.device("cpu"))
        for step in range(step_count):
            trainer.run_step(step / step_count)
    codes = LatentCodes.from_labels(torch.zeros(SAMPLE_COUNT, dtype=torch.long), rng)
    return _from_unit_range(trainer.translator(codes))


def compute_mode_coverage(samples: Tensor) -> Row:
    fractions = (torch.cdist(samples, MODE_CENTERS) <= 3 * MODE_STD).float().mean(0)
    return {
        "mode_count": int((fractions >= MIN_MODE_FRACTION).sum()),
        "on_mode_fraction": float(fractions.sum()),
    }


def format_summary(rows: list[Row]) -> str:
    summaries = []
    for (method, loss), group in groupby(rows, lambda row: (row["method"], row["gan_loss"])):
        seed_rows = [*group]
        summaries.append(
            {
                "method": method,
                "loss": loss,
                "modes_by_seed": " ".join(str(row["mode_count"]) for row in seed_rows),
                "seeds_with_all_8": sum(row["mode_count"] == MODE_COUNT for row in seed_rows),
                "samples_on_a_mode": fmean(row["on_mode_fraction"] for row in seed_rows),
            }
        )
    column_formats = dict.fromkeys(summaries[0], "{}") | {"samples_on_a_mode": "{:.0%}"}
    return format_table(summaries, column_formats)


def _build_perceptron(input_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_size, _HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(_HIDDEN_SIZE, output_size),
    )


def _to_unit_range(points: Tensor) -> Tensor:
    return points / (3 * RADIUS) + 0.5


def _from_unit_range(images: Tensor) -> Tensor:
    return (images.flatten(1) - 0.5) * (3 * RADIUS)
