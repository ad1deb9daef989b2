from functools import partial

import pytest
import torch
from helpers.methods import (
    GAN_VARIANTS,
    assert_states_equal,
    create_trainer,
    parametrize_variants,
    run_steps,
)

from ganbound.candidates.network import NetworkMapping
from ganbound.witnesses.repulsion import (
    AnchorPairs,
    Witness,
    set_repulsion_candidate,
    set_repulsion_target,
)
from ganbound.witnesses.tones import compute_tone_distance


def create_witness(variant, domains, loss="l1"):
    return create_trainer(variant, domains, wrap_method=partial(Witness, loss=loss))


def create_candidate(variant, domains):
    return NetworkMapping(create_trainer(variant, domains, seed=1).translator)


def get_generator_update(trainer, batch):
    *_, update = trainer.method.compute_updates(batch, 1)
    return update


@parametrize_variants(GAN_VARIANTS)
def test_unpushed_witness_equals_plain_method(variant, domains):
    witness = create_witness(variant, domains)
    set_repulsion_target(witness, create_candidate(variant, domains), 0.0)
    expected = run_steps(create_trainer(variant, domains), 2).translator.state_dict()
    assert_states_equal(run_steps(witness, 2).translator.state_dict(), expected)


@parametrize_variants(GAN_VARIANTS)
def test_push_lowers_loss_by_lambda_times_distance(variant, domains):
    batch, candidate = domains.sample_batch(0, 0, 3), create_candidate(variant, domains)
    witness = create_witness(variant, domains)
    set_repulsion_target(witness, candidate, 2.0)
    pushed = get_generator_update(witness, batch)
    plain = get_generator_update(create_trainer(variant, domains), batch)
    distance = (plain.outputs.clamp(0, 1) - candidate(batch.source)).abs().mean()
    expected = plain.loss - 2 * distance
    if variant.get("preset") == "paper" and variant["method"] in ("discogan", "distancegan"):
        expected = expected + 4 * compute_tone_distance(plain.outputs, batch.target)
    torch.testing.assert_close(pushed.loss, expected)
    assert distance > 0


def test_push_from_candidate_uses_both_generators_in_training_mode(domains):
    variant, batch = {"method": "discogan", "preset": "paper"}, domains.sample_batch(0, 0, 3)
    witness = create_witness(variant, domains)
    candidate, unused_candidate = (create_trainer(variant, domains, seed=1) for _ in range(2))
    set_repulsion_candidate(witness, candidate, 1.0)
    pushed = get_generator_update(witness, batch)
    assert_states_equal(candidate.state_dict(), unused_candidate.state_dict())
    plain = get_generator_update(create_trainer(variant, domains), batch)
    avoided = get_generator_update(candidate, batch)
    distance = (plain.outputs - avoided.outputs).abs().mean()
    distance += (plain.reverse_outputs - avoided.reverse_outputs).abs().mean()
    tone_distance = compute_tone_distance(plain.outputs, batch.target)
    torch.testing.assert_close(pushed.loss, plain.loss - distance + 2 * tone_distance)


def test_push_from_anchor_pairs_uses_only_anchor_rows(domains):
    batch = domains.sample_batch(0, 0, 3)
    anchors = AnchorPairs(batch.source[:1], batch.target[:1])
    witness = create_witness({}, domains, loss="l2")
    set_repulsion_target(witness, anchors, 2.0)
    pushed = get_generator_update(witness, batch)
    mixed_batch = batch._replace(source=batch.source[[0, 0, 2]])
    plain = get_generator_update(create_trainer({}, domains), mixed_batch)
    distance = (plain.outputs[1].clamp(0, 1) - batch.target[0]).square().mean()
    torch.testing.assert_close(pushed.loss, plain.loss - 2 * distance)


def test_get_graph_key_is_none_once_witness_is_pushed(domains):
    witness = create_witness({}, domains)
    expected = create_trainer({}, domains).method.get_graph_key(0)
    assert expected is not None
    assert witness.method.get_graph_key(0) == expected
    set_repulsion_target(witness, create_candidate({}, domains), 1.0)
    assert witness.method.get_graph_key(0) is None


@pytest.mark.parametrize("batch_size", [1, 2, 3, 8])
def test_mix_into_batch_gives_anchors_half_of_all_rows(batch_size):
    anchors = AnchorPairs([torch.ones(1, 4, 6)], [torch.full((1, 4, 6), 2.0)])
    source = torch.zeros(batch_size, 1, 4, 4)
    assert torch.cat([anchors.mix_into_batch(source, step)[0] for step in range(4)]).mean() == 0.5


def test_mix_into_batch_crops_input_and_output_at_same_position():
    inputs = torch.arange(2.0 * 6 * 9).reshape(2, 1, 6, 9)
    mixed, rows, outputs = AnchorPairs(inputs, -inputs).mix_into_batch(torch.zeros(8, 1, 4, 4), 0)
    assert torch.equal(torch.stack(outputs), -mixed[rows])
    assert len(mixed[rows].unique(dim=0)) > 1


def test_push_with_batch_norm_uses_one_row_for_one_anchor(domains):
    variant, batch = {"method": "distancegan", "preset": "paper"}, domains.sample_batch(0, 0, 8)
    witness = create_witness(variant, domains)
    set_repulsion_target(witness, AnchorPairs(batch.source[:1], batch.target[:1]), 1.0)
    pushed = get_generator_update(witness, batch)
    plain = get_generator_update(create_trainer(variant, domains), batch)
    distance = (plain.outputs[0] - batch.target[0]).abs().mean()
    tone_distance = compute_tone_distance(plain.outputs, batch.target)
    torch.testing.assert_close(pushed.loss, plain.loss - distance / 4 + 2 * tone_distance)
