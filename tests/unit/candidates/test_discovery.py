from typing import get_args

import pytest
from helpers.candidates import TRUE_OUTPUTS, write_cyclegan_run
from helpers.files import write_images

from ganbound.candidates.loaders import LOADERS
from ganbound.schemas.candidate_spec import CandidateKind


def test_every_candidate_kind_has_loader():
    assert set(LOADERS) == set(get_args(CandidateKind))


@pytest.mark.parametrize(
    ("name", "series", "step"),
    [
        ("epoch_12", "epoch_N", 12),
        ("run/Step-300-ema", "run/Step-N-ema", 300),
        ("run/test_5", "run/test_N", 5),
        ("resnet50", None, None),
        ("jupiter_2", None, None),
    ],
)
def test_find_candidates_parses_step_from_name(name, series, step, discovery, inputs):
    [spec] = discovery.find_candidates({name: TRUE_OUTPUTS}, inputs)
    assert (spec.series, spec.step) == (series, step)


def test_find_candidates_expands_directory_of_runs(discovery, inputs, tmp_path):
    for name in ("second", "first"):
        write_cyclegan_run(tmp_path / name, labels=["5"])
    write_images(tmp_path / "web", TRUE_OUTPUTS)
    specs = discovery.find_candidates({"runs": tmp_path}, inputs)
    assert [(spec.name, spec.series) for spec in specs] == [
        ("runs/first/5_net_G_A", "runs/first"),
        ("runs/second/5_net_G_A", "runs/second"),
    ]
