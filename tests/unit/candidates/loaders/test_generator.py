import pytest
import torch
from helpers.candidates import create_discovery, create_generator, write_cyclegan_run

from ganbound.candidates.loaders import get_loader, load_translation
from ganbound.errors import InputError


@pytest.mark.parametrize(("domain", "direction"), [("A", "AtoB"), ("B", "BtoA")])
def test_direction_is_chosen_despite_corrupt_epoch(domain, direction, discovery, inputs, tmp_path):
    run = write_cyclegan_run(tmp_path / "run", domain)
    (run / f"latest_net_G_{domain}.pth").write_bytes(b"truncated")
    specs = discovery.find_candidates({"run": run}, inputs)
    assert [(spec.name, spec.part, spec.series, spec.step) for spec in specs] == [
        (f"run/{label}_net_G_{domain}", direction, "run", step)
        for label, step in [(5, 5), (10, 10), ("latest", None)]
    ]
    assert f"read as {direction}" in discovery.notes[0]


def test_explicit_direction_supersedes_opposite_direction(discovery, inputs, tmp_path):
    named = {"run": write_cyclegan_run(tmp_path / "run")}
    forward, later_forward, _ = discovery.find_candidates(named, inputs)
    reverse = create_discovery(direction="BtoA").find_candidates(named, inputs)[0]
    loader = get_loader(reverse)
    assert loader.supersedes_spec(reverse, later_forward)
    assert not loader.supersedes_spec(forward, later_forward)
    assert not loader.supersedes_spec(reverse, forward.model_copy(update={"series": "other"}))


def test_discovery_rejects_forward_direction_without_forward_files(inputs, tmp_path):
    (tmp_path / "5_net_G_B.pth").touch()
    with pytest.raises(InputError, match="only G_B files"):
        create_discovery(direction="AtoB").find_candidates({"run": tmp_path}, inputs)


def test_loss_log_is_read_from_run_directory(discovery, inputs, tmp_path):
    (tmp_path / "5_net_G.pth").touch()
    (tmp_path / "loss_log.txt").write_text("(epoch: 5, iters: 1, time: 1.0) G_A: 0.250")
    [spec] = discovery.find_candidates({"run": tmp_path}, inputs)
    assert get_loader(spec).read_loss_log(spec) == {5: {"G_A": 0.25}}


@pytest.mark.parametrize(
    ("options_text", "candidate_size", "expected_shape", "expected_side"),
    [
        ("", None, (256, 512), 256),
        ("crop_size: 64", None, (64, 64), 64),
        ("crop_size: 64", 32, (32, 32), 32),
        ("preprocess: none", None, (512, 1024), None),
    ],
)
def test_input_size_follows_settings_then_training_options(
    options_text, candidate_size, expected_shape, expected_side, inputs, tmp_path
):
    torch.save(create_generator().state_dict(), tmp_path / "g.pth")
    (tmp_path / "train_opt.txt").write_text(options_text)
    discovery = create_discovery(candidate_size=candidate_size)
    [spec] = discovery.find_candidates({"model": tmp_path / "g.pth"}, inputs)
    input_spec = load_translation(spec, inputs, discovery.context).input_spec
    assert input_spec.compute_input_shape(512, 1024) == expected_shape
    assert get_loader(spec).load_exportable(spec, discovery.context).side == expected_side
