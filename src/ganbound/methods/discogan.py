"""DiscoGAN (Kim et al. 2017): two GANs with a cycle-consistency loss in each direction."""

from typing import override

from torch import Tensor

from ganbound.images.batches import Batch
from ganbound.methods.adversarial import AdversarialMethod
from ganbound.nets.discogan import use_batch_statistics


class DiscoGAN(AdversarialMethod):
    directions = 2
    mixed_precision = True
    supports_cuda_graphs = True

    @override
    def constraints(self, batch: Batch, fakes: list[Tensor]) -> dict[str, Tensor]:
        source_to_target, target_to_source = self.generators
        compute_loss = self.preset.reconstruction_loss
        # A checkpoint translates real images, so fakes must not enter its running statistics.
        with use_batch_statistics(self.generators):
            sources, targets = target_to_source(fakes[0]), source_to_target(fakes[1])
        return {
            "source cycle": compute_loss(sources, batch.source, self.source),
            "target cycle": compute_loss(targets, batch.target, self.target),
        }
