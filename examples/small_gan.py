"""A user's own model: a small GAN in plain PyTorch, for the demo's generated task."""

from itertools import pairwise

import torch
from torch import nn

from ganbound.images.shapes import draw_pairs

IMAGE_COUNT, BATCH_SIZE = 160, 4


def draw_tensors(count, seed):
    """Return inputs and their true outputs, each (N, C, H, W) in 0..1."""
    return (torch.from_numpy(x).permute(0, 3, 1, 2) / 255 for x in draw_pairs(count, seed))


SOURCE_IMAGES, _ = draw_tensors(IMAGE_COUNT, seed=1)
_, TARGET_IMAGES = draw_tensors(IMAGE_COUNT, seed=2)
VALIDATION_INPUTS, TRUE_OUTPUTS = draw_tensors(16, seed=3)


def build_networks(width=16):
    """Return a generator, which maps batches in 0..1, and a discriminator."""
    torch.manual_seed(0)
    generator = nn.Sequential(nn.InstanceNorm2d(3), *build_layers(3, width, width, 3), nn.Sigmoid())
    return generator, nn.Sequential(*build_layers(3, 16, 32, 1, stride=2))


def build_optimizers(networks, lr=5e-4):
    return [torch.optim.Adam(network.parameters(), lr, betas=(0.5, 0.99)) for network in networks]


def train_step(networks, optimizers, inputs):
    generator, discriminator = networks
    fake, real = generator(inputs), sample_batch(TARGET_IMAGES)
    generator_loss = (discriminator(fake) - 1).square().mean()
    real_loss = (discriminator(real) - 1).square().mean()
    fake_loss = discriminator(fake.detach()).square().mean()
    for optimizer, loss in zip(optimizers, (generator_loss, real_loss + fake_loss), strict=True):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def train_gan(epoch_count, width=16, lr=5e-4):
    """Yield the generator after each epoch."""
    networks = build_networks(width)
    optimizers = build_optimizers(networks, lr)
    for _ in range(epoch_count):
        for inputs in SOURCE_IMAGES.split(BATCH_SIZE):
            train_step(networks, optimizers, inputs)
        yield networks[0]


@torch.no_grad()
def compute_true_error(model):
    """Return the L1 error, for comparison with the estimate. Real tasks have no true outputs."""
    return float((model(VALIDATION_INPUTS) - TRUE_OUTPUTS).abs().mean())


def sample_batch(images):
    return images[torch.randint(len(images), (BATCH_SIZE,))]


def build_layers(*channel_counts, stride=1):
    """Return 3 x 3 convolutions, with an activation after each but the last."""
    layers = []
    for input_channels, output_channels in pairwise(channel_counts):
        layers += [nn.Conv2d(input_channels, output_channels, 3, stride, 1), nn.LeakyReLU(0.2)]
    return layers[:-1]
