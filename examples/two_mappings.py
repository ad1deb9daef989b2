"""The paper's two-dimensional example (Eq. 5): two minimal mappings fit, and neither is better.

The source is the diagonal from (-1, -1) to (1, 1). The target is the two unit segments on the
axes. One ReLU layer of size two can fold the first onto the second in exactly two ways. Both
give the target's distribution, so no method can choose between them without labels. The bound
shows this: the distance from either to the farthest admissible witness is large.

A point is treated as an image with two channels and one pixel, so a batch is (N, 2, 1, 1).
"""

import torch
from torch import nn

from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.metrics.distances import compute_image_distances

NETWORK_COUNT, STEP_COUNT, BATCH_SIZE, SAMPLE_SIZE = 16, 200, 256, 1000
# The default threshold allows for small image networks. These networks can fit exactly.
THRESHOLD = 0.1
# Each column is a direction along which training matches the two distributions.
DIRECTIONS = torch.tensor([[1.0, 0, 1, 1], [0, 1, 1, -1]])


def apply_first_mapping(points):
    x = points[:, :1]
    return torch.cat([x, -x], 1).relu()


def apply_second_mapping(points):
    return apply_first_mapping(points).flip(1)


def sample_source(point_count):
    return (torch.rand(point_count, 1, 1, 1) * 2 - 1).repeat(1, 2, 1, 1)


def sample_target(point_count):
    return apply_first_mapping(sample_source(point_count))


def compute_distance(first_points, second_points):
    return float(compute_image_distances(first_points, second_points).mean())


def train_network():
    """Fit h(x) = ReLU(Wx) to unpaired samples, by their sliced Wasserstein distance."""
    network = nn.Sequential(nn.Conv2d(2, 2, 1, bias=False), nn.ReLU())
    optimizer = torch.optim.Adam(network.parameters(), lr=0.05)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEP_COUNT)
    for _ in range(STEP_COUNT):
        output_quantiles, target_quantiles = (
            (points.flatten(1) @ DIRECTIONS).sort(0).values
            for points in (network(sample_source(BATCH_SIZE)), sample_target(BATCH_SIZE))
        )
        optimizer.zero_grad()
        (output_quantiles - target_quantiles).abs().mean().backward()
        optimizer.step()
        scheduler.step()
    return network.requires_grad_(False)


def find_admissible_outputs(inputs):
    """Train `NETWORK_COUNT` networks, and return each admissible one's outputs for `inputs`."""
    check = AdmissibilityCheck.fit(sample_target(SAMPLE_SIZE), THRESHOLD)
    network_outputs = [train_network()(inputs) for _ in range(NETWORK_COUNT)]
    return [outputs for outputs in network_outputs if check.check_outputs(outputs).is_usable]


def compute_bound(outputs, witness_outputs):
    """Return the distance to the farthest admissible witness (the paper's Eq. 9)."""
    return max(compute_distance(outputs, witness) for witness in witness_outputs)


def main():
    torch.manual_seed(0)
    inputs = sample_source(SAMPLE_SIZE)
    first_mapping, second_mapping = apply_first_mapping(inputs), apply_second_mapping(inputs)
    admissible_outputs = find_admissible_outputs(inputs)
    print(f"{len(admissible_outputs)} of {NETWORK_COUNT} networks are admissible. Their distances:")
    for outputs in admissible_outputs:
        print(
            f"  to the first mapping {compute_distance(outputs, first_mapping):.3f}"
            f"   to the second {compute_distance(outputs, second_mapping):.3f}"
            f"   to the farthest witness {compute_bound(outputs, admissible_outputs):.3f}"
        )
    print(
        f"The two mappings are {compute_distance(first_mapping, second_mapping):.2f} apart, and "
        "either may be the true one. Only labels can choose."
    )


if __name__ == "__main__":
    main()
