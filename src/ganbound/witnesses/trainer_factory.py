"""Creates untrained candidates and witnesses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from ganbound.images.batches import Domains
from ganbound.methods.base import Method
from ganbound.methods.registry import build_method
from ganbound.methods.settings import MethodSettings
from ganbound.metrics.distances import Loss
from ganbound.training.fast_path import create_batch_source
from ganbound.training.trainer import Trainer, derive_seed
from ganbound.witnesses.repulsion import Witness


@dataclass(frozen=True)
class TrainerFactory:
    """Each network's name, with `seed`, determines its initial weights and its batches."""

    method: MethodSettings
    domains: Domains
    loss: Loss
    seed: int
    device: torch.device

    def create_candidate(self, name: str = "candidate") -> Trainer:
        return self._create_trainer(name, partial(build_method, self.method, self.domains))

    def create_witness(self, name: str, invert_tones: bool = False) -> Trainer:
        build = partial(build_method, self.method, self.domains, invert_tones)
        return self._create_trainer(name, lambda: Witness(build(), self.loss))

    def _create_trainer(self, name: str, build: Callable[[], Method]) -> Trainer:
        sample_batch = create_batch_source(self.domains, self.device)
        return Trainer(build, sample_batch, derive_seed(self.seed, name), self.device)


def plan_witness_pool(size: int) -> dict[str, bool]:
    """Return, by name, whether each witness starts from inverted tones.

    The last one does. Otherwise no witness could reveal that the inverse mapping fits as well.
    """
    return {f"witness-{number}": number == size for number in range(1, size + 1)}
