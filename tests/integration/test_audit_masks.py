"""`audit --mask`."""

import numpy as np
import pytest
from helpers.files import write_images
from helpers.models import IMAGE_SIZE, INPUTS, SOURCE, TARGET, TRUE_OUTPUTS, audit_models

from ganbound.errors import InputError

MASK = np.zeros((IMAGE_SIZE, IMAGE_SIZE), np.uint8)
MASK[8:40, 8:40] = 255
IS_INSIDE, TRUTH = MASK[..., None] > 0, TRUE_OUTPUTS[:8]


def test_audit_ranks_within_recorded_masks(tmp_path):
    def run_audit(candidates, **arguments):
        sets = {"source": SOURCE[:16], "target": TARGET[:16], "inputs": INPUTS[:8]}
        return audit_models(candidates, tmp_path / "run", **sets, **arguments)

    candidates = {
        "inside": np.where(IS_INSIDE, TRUTH, 0.3 * TRUTH),
        "outside": np.where(IS_INSIDE, 0.7 * TRUTH, TRUTH),
        "copy": INPUTS[:8],
    }
    result = run_audit(candidates, mask=write_images(tmp_path / "masks", [MASK]) / "00.png")
    assert result.best == "inside"
    assert result.candidate("copy").flaw == "a copy of its input"
    assert any("cover 44%" in note for note in result.notes)
    with pytest.raises(InputError, match="other masks"):
        run_audit(candidates, mask=[255 - MASK])

    result = run_audit(candidates | {"truth": TRUTH}, truth={0: TRUTH[0]})
    inside, truth = result.candidate("inside"), result.candidate("truth")
    assert inside.label_free_estimate == pytest.approx(truth.label_free_estimate)
    assert inside.pair_error == pytest.approx(0, abs=1e-3)
