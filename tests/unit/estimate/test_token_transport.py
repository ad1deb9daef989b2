import pytest
import torch

from ganbound.estimate.token_transport import TokenMatcher, embed_tokens

GRID_SIZE, CLASS_COUNT, DIMENSION = 4, 3, 16


def draw_tokens(prototypes, rng):
    """Return tokens (N, T, D) of random classes, and the classes as maps (N, classes, S, S)."""
    classes = torch.randint(CLASS_COUNT, (12, GRID_SIZE, GRID_SIZE), generator=rng)
    tokens = prototypes[classes.flatten(1)]
    noise = 0.3 * torch.randn(tokens.shape, generator=rng)
    return tokens + noise, torch.eye(CLASS_COUNT)[classes].movedim(3, 1)


@pytest.mark.parametrize("seed", range(3))
def test_average_matches_returns_each_cells_class_despite_shift_and_scale(seed):
    rng = torch.Generator().manual_seed(seed)
    prototypes = torch.randn(CLASS_COUNT, DIMENSION, generator=rng)
    (source, expected), (target, maps) = (draw_tokens(prototypes, rng) for _ in range(2))
    source, target = embed_tokens(3 * source + 5, target, rng)
    matcher = TokenMatcher.from_target(target, 0.1, rng).fit_transport(source, rng)
    actual = matcher.average_matches(source, maps, neighbor_count=8)
    assert actual.argmax(1).equal(expected.argmax(1))


def test_fit_transport_uses_class_that_nearest_neighbors_omit():
    """Both source classes are nearer to the first target class."""
    rng, angles = torch.Generator().manual_seed(0), torch.tensor([[-0.3, 0.3], [0.0, 1.2]])
    classes = torch.randint(2, (12, GRID_SIZE**2), generator=rng)
    source, target = torch.stack([angles.cos(), angles.sin()], 2)[:, classes]
    maps = classes.view(-1, 1, GRID_SIZE, GRID_SIZE).float()
    nearest = TokenMatcher.from_target(target, 0, rng)
    assert not nearest.average_matches(source, maps, 4).any()
    assert nearest.fit_transport(source, rng).average_matches(source, maps, 4).equal(maps)
