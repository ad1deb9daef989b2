import torch

from ganbound.methods.registry import build_method
from ganbound.methods.settings import MethodSettings


def test_fastcut_flips_inputs_in_some_steps_and_flips_outputs_back(domains):
    torch.manual_seed(0)
    method = build_method(MethodSettings(method="fastcut"), domains)
    batch = domains.sample_batch(seed=0, step=0, batch_size=2)
    unflipped = method.translator(batch.source)
    flipped = method.translator(batch.source.flip(3)).flip(3)
    step_outputs = [list(method.compute_updates(batch, step))[-1].outputs for step in range(12)]
    match_counts = [
        sum(torch.allclose(outputs, expected, atol=1e-5) for outputs in step_outputs)
        for expected in (unflipped, flipped)
    ]
    assert sum(match_counts) == 12
    assert min(match_counts) >= 2
