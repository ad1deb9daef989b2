import torch

from ganbound.nets.dcgan import Generator, GeneratorMixture, LatentCodes, NetworkShape


def test_generator_mixture_returns_images_in_code_order():
    shape = NetworkShape(channels=1, size=8, class_count=1, width=4, depth=2)
    mixture = GeneratorMixture(Generator(shape) for _ in range(2))
    codes = LatentCodes.from_labels(torch.zeros(40, dtype=int), torch.Generator().manual_seed(0))
    # Populate the batch norm statistics, whose initial variance is 0.
    for component in mixture.parts:
        component(codes.noise, codes.labels)
    mixture.eval().mixture_weights[:] = 0.5
    first, second = (component(codes.noise, codes.labels) for component in mixture.parts)
    expected = torch.where(codes.component_draws.view(-1, 1, 1, 1) <= 0.5, first, second)
    torch.testing.assert_close(mixture(codes), expected)
