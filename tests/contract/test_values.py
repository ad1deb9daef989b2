"""The documented values of `status`, `reason`, `flaw` and `faults`, and the names of scores."""

import numpy as np
import pytest
import torch
from helpers.files import write_images

import ganbound
from ganbound.images.shapes import draw_pairs

STATUSES = {"ok", "ambiguous", "no_admissible_candidate", "no_admissible_witness"}
REASONS = {
    "clear_winner",
    "only_admissible_candidate",
    "equivalent_ties",
    "unresolved_ties",
    "no_admissible_candidate",
    "no_admissible_witness",
}
# Candidate in `flawed_audit` -> its flaw. `outclassed` is pinned in test_format_1.py.
FLAWS = {
    "truth": None,
    "raising": "broken",
    "nan": "not finite",
    "black": "constant",
    "identity": "a copy of its input",
    "shuffled": "unrelated to its input",
    "reverse": "in the wrong direction",
    "partial": "incomplete",
}
SCORES = """token_distribution token_precision mean_embedding image_tones texture mismatch
    nearest_patch consensus transported_consensus linear_filter"""


def raise_error(batch):
    raise RuntimeError("The model failed.")


def get_allowed_values(result, field):
    """Return the values of an enumerated field. Small runs cannot produce them all reliably."""
    schema = result.model_json_schema()
    field_schema = schema["properties"][field]
    field_schema = field_schema.get("anyOf", [field_schema])[0]
    if reference := field_schema.get("$ref"):
        field_schema = schema["$defs"][reference.rpartition("/")[2]]
    return set(field_schema["enum"])


@pytest.fixture(scope="module")
def flawed_audit(images, settings, tmp_path_factory):
    root = tmp_path_factory.mktemp("flawed")
    source, truth = draw_pairs(20, seed=1)
    # Outputs under the target images' names are from the target-to-source direction.
    write_images(root / "target", draw_pairs(20, seed=2)[1], suffix="-target.png")
    candidates = {
        "truth": truth,
        "raising": raise_error,
        "nan": lambda batch: batch * torch.nan,
        "black": np.zeros_like(truth),
        "identity": source,
        "shuffled": np.roll(truth, 1, axis=0),
        "reverse": write_images(root / "reverse", source, suffix="-target.png"),
        "partial": write_images(root / "partial", truth[:4]),
    }
    witness_settings = {"witnesses": "pool", "pool_size": 2, "width": 4, "epochs": 1}
    audit_settings = settings["audit"] | witness_settings
    return ganbound.audit(
        images.source, root / "target", candidates, out=root / "run", **audit_settings
    )


def test_status_has_documented_values(audit_result):
    assert get_allowed_values(audit_result, "status") == STATUSES


def test_reason_has_documented_values(audit_result):
    assert get_allowed_values(audit_result, "reason") >= REASONS


def test_audit_reports_ok_status_at_default_threshold(audit_result):
    assert (audit_result.status, audit_result.best) == ("ok", "truth")
    assert audit_result.tied_candidates[0] == "truth"


def test_audit_names_baseline_and_references(audit_result):
    assert [baseline.name for baseline in audit_result.baselines] == ["unchanged input"]
    assert {"linear_filter", "nearest_patch"} <= {w.name for w in audit_result.witnesses}


def test_audit_reports_documented_flaws(flawed_audit):
    assert {candidate.name: candidate.flaw for candidate in flawed_audit.candidates} == FLAWS


def test_audit_reports_documented_scores(flawed_audit):
    assert set(SCORES.split()) - flawed_audit.candidate("truth").scores.keys() == set()


def test_compare_reports_documented_faults(images):
    result = ganbound.compare(images.target, images.dark)
    assert (result.status, result.best, result.differ) == ("ok", None, True)
    assert set(result.faults) == {"blurry or noisy", "drops modes"}
