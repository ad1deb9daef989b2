"""Training sets and trainers, without a run around them."""

from functools import partial

import torch

from ganbound import Progress
from ganbound.images.batches import Domains
from ganbound.images.image_set import ImageSet
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import Images, open_source
from ganbound.methods.registry import build_method
from ganbound.methods.settings import MethodSettings
from ganbound.training.trainer import Trainer


def load_image_set(images: Images, size: int) -> ImageSet:
    return ImageSet(open_source(images, "training"), ImageSettings(size=size), Progress())


def create_trainer(
    settings: MethodSettings, domains: Domains, device: torch.device, seed: int = 0
) -> Trainer:
    build = partial(build_method, settings, domains)
    return Trainer(build, domains.to(device).sample_batch, seed, device)
