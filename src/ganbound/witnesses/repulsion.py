"""A witness: any method, pushed away from a candidate (Eq. 12) or from some outputs (Eq. 15)."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import override

import numpy as np
import torch
from torch import Tensor, nn

from ganbound.candidates.network import BatchMapping
from ganbound.images.batches import Batch
from ganbound.images.device_transfer import copy_to_device
from ganbound.methods.base import Method, Update
from ganbound.methods.discogan import DiscoGAN
from ganbound.methods.presets import PaperPreset
from ganbound.metrics.distances import Loss, compute_image_distances
from ganbound.nets.discogan import use_batch_statistics
from ganbound.training.trainer import Trainer
from ganbound.witnesses.tones import compute_tone_distance

# Relative to λ. Above 1, a change of tones costs more than the distance that it gains.
TONE_WEIGHT = 2.0


@dataclass(frozen=True)
class AnchorPairs:
    """A candidate that is known only by its `outputs` for these `inputs`, each (C, H, W).

    They replace every second image of a batch, and so have half the weight of all samples.
    """

    inputs: Sequence[Tensor] | Tensor
    outputs: Sequence[Tensor] | Tensor

    def mix_into_batch(
        self, source: Tensor, step: int, allows_repeats: bool = True
    ) -> tuple[Tensor, slice, list[Tensor]]:
        """Return `source` (N, C, S, S) with anchor crops in it, their rows, and their outputs.

        Without `allows_repeats`, there are no more such rows than anchors.
        """
        rng, size = np.random.default_rng(step), source.shape[2]
        rows = slice(step * len(source) % 2, None if allows_repeats else 2 * len(self.inputs), 2)
        mixed, outputs = source.clone(), []
        for row in range(len(source))[rows]:
            index = int(rng.integers(len(self.inputs)))
            top, left = (int(rng.integers(s - size + 1)) for s in self.inputs[index].shape[1:])
            window = (..., slice(top, top + size), slice(left, left + size))
            mixed[row] = copy_to_device(self.inputs[index][window], source.device)
            outputs.append(copy_to_device(self.outputs[index][window], source.device))
        return mixed, rows, outputs


type RepulsionTarget = BatchMapping | AnchorPairs


class Witness(Method):
    """Minimises the loss of `method`, minus `push` (λ) times the distance to its targets.

    Attributes:
        reverse_target: What the reverse generator is pushed away from, if there is one.
        tone_weight: The weight of the tone distance between the outputs and the target batch.
    """

    def __init__(self, method: Method, loss: Loss) -> None:
        super().__init__()
        self.method = method
        self.batch_size, self.ema_decay = method.batch_size, method.ema_decay
        self.mixed_precision = method.mixed_precision
        self.repulsion_target: RepulsionTarget | None = None
        self.reverse_target: BatchMapping | None = None
        self.push = 0.0
        self.tone_weight = 0.0
        self._loss = loss
        # Copies of one image would dominate its statistics, and so change every other output.
        self._has_batch_norm = any(isinstance(m, nn.BatchNorm2d) for m in method.modules())

    @property
    @override
    def translator(self) -> nn.Module:
        return self.method.translator

    @override
    def get_phase_parameters(self) -> dict[str, list[nn.Parameter]]:
        return self.method.get_phase_parameters()

    @override
    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        return self.method.build_optimizer(phase, parameters)

    @override
    def get_lr_factor(self, progress: float) -> float:
        return self.method.get_lr_factor(progress)

    @override
    def get_graph_key(self, step: int) -> Hashable | None:
        return self.method.get_graph_key(step) if self.repulsion_target is None else None

    @override
    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        target, rows = self.repulsion_target, slice(None)
        push = self.push
        anchor_outputs: list[Tensor] = []
        if isinstance(target, AnchorPairs):
            source, rows, anchor_outputs = target.mix_into_batch(
                batch.source, step, allows_repeats=not self._has_batch_norm
            )
            batch = batch._replace(source=source)
            # With fewer rows, each keeps its balance between the push and the method's loss.
            push *= min(1, len(anchor_outputs) / max(len(source) // 2, 1))
        for update in self.method.compute_updates(batch, step):
            if self.push and update.outputs is not None and (anchor_outputs or callable(target)):
                avoided = target(batch.source) if callable(target) else torch.stack(anchor_outputs)
                distance = self._compute_distance(update.outputs[rows], avoided)
                if self.reverse_target is not None and update.reverse_outputs is not None:
                    avoided = self.reverse_target(batch.target)
                    distance = distance + self._compute_distance(update.reverse_outputs, avoided)
                update = update._replace(loss=update.loss - push * distance)
            if self.tone_weight and update.outputs is not None:
                tone_distance = compute_tone_distance(update.outputs, batch.target)
                update = update._replace(loss=update.loss + self.tone_weight * tone_distance)
            yield update

    def _compute_distance(self, outputs: Tensor, avoided: Tensor) -> Tensor:
        # Distance that is gained outside the range of pixel values does not count.
        return compute_image_distances(outputs.clamp(0, 1), avoided, self._loss).mean()


def set_repulsion_target(trainer: Trainer, target: RepulsionTarget, push: float) -> None:
    """From now on, push the witness of `trainer` away from `target`, with λ = `push`."""
    witness = trainer.method
    assert isinstance(witness, Witness)
    witness.repulsion_target, witness.push = target, push
    set_tone_weight(trainer, push)


def set_tone_weight(trainer: Trainer, push: float) -> None:
    """Give the witness of `trainer` the tone loss that λ = `push` requires."""
    witness = trainer.method
    assert isinstance(witness, Witness)
    # This preset's discriminator is invariant to brightness, so a change of it would be free.
    if isinstance(getattr(witness.method, "preset", None), PaperPreset):
        witness.tone_weight = TONE_WEIGHT * max(push, 1) if push else 0.0


def set_repulsion_candidate(trainer: Trainer, candidate: Trainer, push: float) -> None:
    """Push the witness of `trainer` away from `candidate`: with a cycle, in both directions."""
    set_repulsion_target(trainer, partial(_translate_batch, candidate.translator), push)
    assert isinstance(trainer.method, Witness)
    for method in candidate.method.modules():
        if isinstance(method, DiscoGAN):
            trainer.method.reverse_target = partial(_translate_batch, method.generators[1])


@torch.no_grad()
def _translate_batch(generator: nn.Module, images: Tensor) -> Tensor:
    """Normalize by the batch, as the witness does in training, so that both see the same noise."""
    with use_batch_statistics(generator):
        return generator(images).clamp(0, 1)
