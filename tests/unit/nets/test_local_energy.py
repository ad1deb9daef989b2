import torch

from ganbound.nets.local_energy import LocalEnergy, compute_mean_gradients


def compute_energy(images):
    return LocalEnergy()(images, compute_mean_gradients(images))


def test_local_energy_peaks_at_same_column_and_orientation_for_step_and_line():
    step, line = torch.zeros(2, 1, 1, 24, 24)
    step[..., 12], step[..., 13:], line[..., 12] = 0.5, 1, 1
    for image in (step, line):
        profiles = compute_energy(image)[0, :, 12]
        assert divmod(int(profiles.argmax()), 24) == (0, 12)


def test_local_energy_ignores_sign_and_contrast():
    images = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    expected = compute_energy(images)
    torch.testing.assert_close(compute_energy(0.8 - 0.5 * images), expected, atol=0.01, rtol=0)
