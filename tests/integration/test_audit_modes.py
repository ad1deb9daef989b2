"""`audit` without candidates, without `out`, and with `--watch`."""

import gc
import json
import shutil

import pytest
import torch
from helpers import models
from helpers.files import write_images
from typer.testing import CliRunner

import ganbound
from ganbound import InputError
from ganbound.auditing import watching
from ganbound.cli.app import app
from ganbound.images.conversion import to_tensor
from ganbound.nets.cyclegan import Architecture, ResnetGenerator

SOURCE, TARGET, INPUTS = models.SOURCE[:8], models.TARGET[:8], models.INPUTS[:8]
GOOD = models.MODEL_OUTPUTS["good"][:8]


def test_audit_without_candidates_serves_later_commands():
    result = ganbound.audit(SOURCE, TARGET, encoder="pixels")
    directory = result.run
    assert (result.status, result.best, result.candidates) == ("ok", None, [])
    assert "The references are fitted" in (directory / "report.html").read_text(encoding="utf-8")
    fitted_time = (directory / "estimator.safetensors").stat().st_mtime_ns

    batches = to_tensor(INPUTS), to_tensor(GOOD)
    expected = ganbound.Metric(source=SOURCE, target=TARGET, encoder="pixels")(*batches)
    assert ganbound.Metric(result)(*batches) == expected
    assert ganbound.Monitor(result, INPUTS)(models.create_brightening_model()).value < 1
    assert 0 < ganbound.score(result, INPUTS, outputs=GOOD).estimate < 0.2
    with pytest.raises(InputError, match="only references"):
        ganbound.translate(result, INPUTS)
    with pytest.raises(InputError, match="requires 8 outputs"):
        ganbound.score(result, INPUTS[:2], outputs=GOOD[:2])
    later = ganbound.audit(SOURCE, TARGET, {"good": GOOD}, inputs=INPUTS, out=directory)
    assert later.scored == "good"
    assert (directory / "estimator.safetensors").stat().st_mtime_ns == fitted_time

    del result
    gc.collect()
    assert not directory.exists()


def test_watch_follows_run_and_skips_partial_files(tmp_path, monkeypatch):
    source = write_images(tmp_path / "source", models.to_uint8(SOURCE))
    target = write_images(tmp_path / "target", models.to_uint8(TARGET))
    checkpoints, out, listed_names = tmp_path / "checkpoints", tmp_path / "out", []
    complete, second = tmp_path / "complete.pth", checkpoints / "10_net_G_A.pth"
    torch.save(ResnetGenerator(Architecture(1, 1, 4, 1, "instance")).state_dict(), complete)

    def simulate_training():
        """Advances whenever the command sleeps. A change is audited at the second poll after it."""
        checkpoints.mkdir()
        shutil.copy(complete, checkpoints / "5_net_G_A.pth")
        second.write_bytes(complete.read_bytes()[:2000])
        yield from range(2)
        shutil.copy(complete, second)
        yield from range(2)
        (checkpoints / "loss_log.txt").write_text("")
        yield from range(2)
        raise KeyboardInterrupt

    def advance_training(_):
        candidates = json.loads((out / "result.json").read_text(encoding="utf-8"))["candidates"]
        listed_names.append([candidate["name"].split("/")[1] for candidate in candidates])
        next(steps)

    steps = simulate_training()
    monkeypatch.setattr(watching, "sleep", advance_training)
    arguments = "audit", source, target, checkpoints, "--out", out, "--encoder", "pixels", "--watch"
    invocation = CliRunner().invoke(app, [*map(str, arguments)])

    assert invocation.exit_code == 0, invocation.output
    assert listed_names == [[]] * 2 + [["5_net_G_A"]] * 2 + [["5_net_G_A", "10_net_G_A"]] * 3
    assert invocation.output.count("is up to date") == 2
    assert "10_net_G_A" in (out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": "checkpoints", "watch": True}, "--watch requires --out"),
        ({"candidates": GOOD, "watch": True, "out": "out"}, "path of each CANDIDATE"),
        ({"candidates": ".", "watch": True, "out": "out"}, "inside the input directory"),
        ({"truth": GOOD, "out": "out"}, "--truth requires a CANDIDATE"),
    ],
)
def test_audit_rejects_incomplete_arguments(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        ganbound.audit(SOURCE, TARGET, **arguments)
    assert not [*tmp_path.iterdir()]
