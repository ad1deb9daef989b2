"""The documented interface for adding a method from another package."""

import json
import os
import subprocess
import sys

import ganbound

ENTRY_POINTS = """
[ganbound.methods]
custom = custom_method:CustomMethod
"""
METHOD_SOURCE = """
import torch

from ganbound import AdversarialMethod


class CustomMethod(AdversarialMethod):
    directions = 2
    mixed_precision = True

    def __init__(self, preset, domains):
        super().__init__(preset, domains)
        self.projection = torch.nn.Conv2d(3, 1, 1)

    def constraints(self, batch, fakes):
        assert batch.source.shape == batch.target.shape == (4, 3, 16, 16)
        assert 0 <= batch.source.min() <= batch.source.max() <= 1
        assert len(fakes) == len(self.generators) == 2
        assert self.translator is self.generators[0]
        source_cycle, target_cycle = self.generators[1](fakes[0]), self.translator(fakes[1])
        compute_loss = self.preset.reconstruction_loss
        return {
            "source_cycle": compute_loss(source_cycle, batch.source, self.source),
            "target_cycle": compute_loss(target_cycle, batch.target, self.target),
            "projection": self.projection(fakes[0]).square().mean(),
        }
"""


def test_adversarial_method_has_documented_defaults():
    assert ganbound.AdversarialMethod.directions == 1
    assert ganbound.AdversarialMethod.mixed_precision is False


def test_train_uses_method_from_entry_point(images, settings, tmp_path):
    """It runs in a new process, since entry points are read once."""
    metadata_directory = tmp_path / "site" / "custom_method-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Name: custom_method\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(ENTRY_POINTS)
    (tmp_path / "site" / "custom_method.py").write_text(METHOD_SOURCE)
    python_path = filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")])
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings["train"].items()]
    arguments = [images.source, images.target, "--out", tmp_path / "run", "--method", "custom"]

    process = subprocess.run(
        [sys.executable, "-m", "ganbound", "train", *arguments, *options, "--json"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(python_path)},
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert process.returncode == 0, process.stderr
    losses = json.loads(process.stdout)["candidates"][0]["losses"]
    assert all(losses[name] > 0 for name in ("source_cycle", "target_cycle", "projection"))
