"""Write the sample project that the manual's examples use: `python create_sample.py DIRECTORY`.

The task is to turn generated night scenes into day scenes. The project has:

    trainA/, trainB/          Night scenes, and unrelated day scenes
    testA/, new-images/       Further night scenes
    testA-truth/              The true outputs of testA, which a real task lacks
    paired/                   Further true pairs, side by side
    checkpoints/my_cyclegan/  A small CycleGAN that is trained here, in that project's file format
    outputs/model_*/          The outputs for testA of three classical filters, as other models
"""

import sys
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch import nn

from ganbound.nets.cyclegan import Architecture, ResnetGenerator

SIDE = 48
TRAINING_COUNT, TEST_COUNT = 64, 24
EPOCH_COUNT, CHECKPOINT_INTERVAL = 24, 3
CYCLE_WEIGHT = 10
NIGHT_GAINS = np.array([0.25, 0.3, 0.45])
# By model name, its function of a night scene in 0..1.
FILTERS = {
    "model_a": lambda night: cv2.bilateralFilter(np.float32(night / NIGHT_GAINS), 5, 0.2, 2) ** 0.8,
    "model_b": lambda night: cv2.GaussianBlur(night / NIGHT_GAINS, (0, 0), 1.5) ** 0.6,
    "model_c": lambda night: night / np.quantile(night, 0.98, axis=(0, 1)),
}


def draw_day_scene(rng, side):
    """Return a sky, a sun, a lawn and three houses as (side, side, 3), in 0..1."""
    y, x = np.indices((side, side)) / side
    horizon, (sun_x, sun_y) = rng.uniform(0.55, 0.75), rng.uniform(0.1, (0.9, 0.3))
    scene = rng.normal((0.35, 0.6, 0.9), 0.04) + y[..., None] * (0.5, 0.35, 0.05)
    scene[np.hypot(x - sun_x, y - sun_y) < 0.08] = 1, 0.95, 0.6
    scene[y > horizon] = rng.normal((0.35, 0.65, 0.3), 0.04)
    for center, half_width, height in rng.uniform((0, 0.07, 0.15), (1, 0.15, 0.4), (3, 3)):
        top, margin = horizon + 0.1 - height, half_width - abs(x - center)
        scene[(margin > 0) & (y > top) & (y < top + height)] = rng.normal((0.85, 0.7, 0.55), 0.08)
        scene[(y <= top) & (top - y < margin + 0.02)] = rng.normal((0.65, 0.25, 0.2), 0.05)
    return scene.clip(0, 1)


def draw_pairs(count, seed, side=SIDE):
    """Return night scenes and their true outputs, each (count, side, side, 3) in 0..1."""
    rng = np.random.default_rng(seed)
    days = np.stack([draw_day_scene(rng, side) for _ in range(count)])
    return (NIGHT_GAINS * days**1.4 + rng.normal(0, 0.01, days.shape)).clip(0, 1), days


def write_images(directory, images):
    directory.mkdir(parents=True)
    for index, image in enumerate(images):
        pixels = np.uint8(np.round(image.clip(0, 1) * 255))
        Image.fromarray(pixels).save(directory / f"{index:03}.png")


def build_discriminator():
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 4, 2, 1), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(16, 32, 4, 2, 1), nn.LeakyReLU(0.2)),
        nn.Conv2d(32, 1, 4, 1, 1),
    )


def train_cyclegan(image_sets, epoch_count):
    """Yield the generator from the first set to the second after each epoch."""
    torch.manual_seed(0)
    image_sets = [torch.tensor(images).float().permute(0, 3, 1, 2) for images in image_sets]
    architecture = Architecture(3, 3, width=12, depth=2, norm="instance", scale_count=1)
    generators = [ResnetGenerator(architecture) for _ in image_sets]
    discriminators = [build_discriminator() for _ in image_sets]
    optimizers = [
        torch.optim.Adam(chain(*(n.parameters() for n in networks)), 1e-3, betas=(0.5, 0.999))
        for networks in (generators, discriminators)
    ]
    for _ in range(epoch_count):
        shuffled = [images[torch.randperm(len(images))].split(1) for images in image_sets]
        for reals in zip(*shuffled, strict=True):
            generator_loss = discriminator_loss = 0
            for source, target in ((0, 1), (1, 0)):
                fake, discriminator = generators[source](reals[source]), discriminators[target]
                cycle_loss = (generators[target](fake) - reals[source]).abs().mean()
                generator_loss += (discriminator(fake) - 1).square().mean()
                generator_loss += CYCLE_WEIGHT * cycle_loss
                discriminator_loss += (discriminator(reals[target]) - 1).square().mean()
                discriminator_loss += discriminator(fake.detach()).square().mean()
            losses = generator_loss, discriminator_loss
            for optimizer, loss in zip(optimizers, losses, strict=True):
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        yield generators[0]


def create_sample(root, training_count=TRAINING_COUNT, epoch_count=EPOCH_COUNT):
    source, target = draw_pairs(training_count, seed=1)[0], draw_pairs(training_count, seed=2)[1]
    inputs, true_outputs = draw_pairs(TEST_COUNT, seed=3)
    images_by_directory = {
        "trainA": source,
        "trainB": target,
        "testA": inputs,
        "testA-truth": true_outputs,
        "new-images": draw_pairs(TEST_COUNT, seed=4)[0],
        "paired": np.concatenate(draw_pairs(TEST_COUNT, seed=5), axis=2),
    }
    images_by_directory |= {f"outputs/{name}": map(f, inputs) for name, f in FILTERS.items()}
    for name, images in images_by_directory.items():
        write_images(root / name, images)
    (run_directory := root / "checkpoints/my_cyclegan").mkdir(parents=True)
    for epoch, generator in enumerate(train_cyclegan((source, target), epoch_count), 1):
        print(f"Trained epoch {epoch} of {epoch_count}.", end="\r", flush=True)
        if epoch % CHECKPOINT_INTERVAL == 0:
            torch.save(generator.state_dict(), run_directory / f"{epoch}_net_G_A.pth")
    print(f"\nThe sample is in {root}.")


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Usage: python create_sample.py DIRECTORY, where DIRECTORY does not exist yet.")
    create_sample(Path(sys.argv[1]))
