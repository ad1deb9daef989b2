"""The default GAN: two GANs, back-translation and edge alignment.

A cycle through the target domain forces the translator to hide whatever only the source has, such
as a shoe's color in its outline. Here the reverse generator only synthesizes inputs for real
targets, and the translator trains on those pairs as if they were ground truth.
"""

from typing import override

from torch import Tensor
from torch.nn import functional

from ganbound.images.batches import Batch
from ganbound.images.domain import Domain
from ganbound.methods.adversarial import AdversarialMethod
from ganbound.metrics.distances import compute_pixel_correlations
from ganbound.nets.layers import compute_edge_energy


class BackGAN(AdversarialMethod):
    directions = 2
    mixed_precision = True
    supports_cuda_graphs = True

    @override
    def constraints(self, batch: Batch, fakes: list[Tensor]) -> dict[str, Tensor]:
        reconstructed_targets = self.translator(fakes[1].detach())
        edge_correlations = compute_pixel_correlations(
            _compute_edge_map(batch.source, self.source), _compute_edge_map(fakes[0], self.target)
        )
        return {
            "back-translation": self.preset.reconstruction_loss(
                reconstructed_targets, batch.target, self.target
            ),
            "edges": 1 - edge_correlations.mean(),
        }


def _compute_edge_map(images: Tensor, domain: Domain) -> Tensor:
    energy = compute_edge_energy(images) / domain.spread**2
    # A line has a gradient on each side. Pooling merges them, to match one edge at its center.
    return functional.avg_pool2d((energy + 1e-4).sqrt(), kernel_size=4, stride=2)
