"""The interface between a method and the training loop."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from ganbound.errors import InputError
from ganbound.images.batches import Batch, Domains
from ganbound.images.domain import Domain
from ganbound.methods.settings import MethodSettings
from ganbound.nets.translator import Translator


class Update(NamedTuple):
    """One optimizer step that a method requests.

    Attributes:
        phase: Selects the parameters and the optimizer.
        loss: The scalar to minimize.
        terms: Named components of the loss, for the report.
        outputs: Translations of the source batch (N, C, H, W), if the loss trains the translator.
        reverse_outputs: Translations of the target batch, if it trains a reverse generator too.
    """

    phase: str
    loss: Tensor
    terms: dict[str, Tensor]
    outputs: Tensor | None = None
    reverse_outputs: Tensor | None = None


class Method(nn.Module):
    """Networks and losses. The trainer, never the method, steps the optimizers.

    Attributes:
        batch_size: Images per step.
        ema_decay: Decay of the moving average of the translator's weights. 0 disables averaging.
        emphasis: Relative sampling weight of each source image. None samples in shuffled epochs.
            The name is a key of stored states.
        mixed_precision: Whether the losses may be computed under autocast on a GPU.
    """

    batch_size: int
    ema_decay: float
    emphasis: Tensor | None
    mixed_precision = False

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("emphasis", None)
        self._seed = torch.initial_seed()

    @property
    def translator(self) -> nn.Module:
        """The network that is averaged and stored. It maps source images, or noise, to targets."""
        raise NotImplementedError

    def get_phase_parameters(self) -> dict[str, list[nn.Parameter]]:
        """Return the parameters of each phase. Each phase has its own optimizer."""
        raise NotImplementedError

    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        raise NotImplementedError

    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        """Yield the updates of one step. The trainer applies each before it requests the next."""
        raise NotImplementedError

    def create_rng(self, step: int) -> torch.Generator:
        """Return a generator seeded for `step`. The global one is shared, and is not stored."""
        step_seed = np.random.SeedSequence([self._seed, step]).generate_state(1)[0]
        return torch.Generator().manual_seed(int(step_seed))

    def get_lr_factor(self, progress: float) -> float:
        """Return the learning rate multiplier at `progress`, from 0 to 1, through training."""
        return 1.0

    def get_graph_key(self, step: int) -> Hashable | None:
        """Return a key that is equal for steps that differ only in the pixels of their batch.

        Such steps replay one CUDA graph. None disables graph capture.
        """
        return None

    def update_progress(self, progress: float, ema_translator: nn.Module) -> bool:
        """Receive the completed fraction of training before each step.

        Return True to restart the moving average in `ema_translator`.
        """
        return False


class RegisteredMethod(Method):
    """A method that the `method` setting can name."""

    @classmethod
    def from_settings(cls, settings: MethodSettings, domains: Domains, polarity: int) -> Self:
        """Build the method. `polarity` is 1, or -1 to start from inverted tones if supported."""
        raise NotImplementedError

    @classmethod
    def build_translator(
        cls, settings: MethodSettings, source: Domain, target: Domain, weights: Mapping[str, Tensor]
    ) -> Translator:
        """Build an untrained network that can load `weights`, a state dict of `translator`."""
        raise InputError(
            f"method={settings.method!r} generates images from noise and cannot translate. "
            "Use `ganbound generate`."
        )

    @classmethod
    def validate_domains(cls, settings: MethodSettings, domains: Domains) -> None:
        """Raise InputError if the method cannot train on `domains` with `settings`."""
