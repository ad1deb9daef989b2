import csv
import io

import pytest
from helpers.reports import create_candidate, create_image_result

from ganbound.report.tables import format_candidates_csv, format_images_csv
from ganbound.schemas.results import ErrorUnits
from ganbound.schemas.rows import CandidateResult, MaskedErrors


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_candidates_csv_separates_estimate_from_mean_image_estimate():
    candidate = create_candidate("a", rank=1, estimate=0.25, mean_image_estimate=0.5)
    [row] = parse_csv(format_candidates_csv([candidate], None))
    assert (row["rank"], row["estimate"], row["mean_image_estimate"]) == ("1", "0.25", "0.5")
    assert row["admissible"] == "true"
    assert not {"frechet_distance", "true_error", "estimate_in_units"} & row.keys()


def test_candidates_csv_marks_missing_values_by_column_type():
    [row] = parse_csv(
        format_candidates_csv([CandidateResult.from_failure("a", "broken", "")], None)
    )
    assert (row["estimate"], row["step"], row["rank"], row["flaw"]) == ("nan", "", "", "broken")


def test_images_csv_converts_masked_and_true_errors_to_units():
    in_mask = MaskedErrors(pixels=4, estimate=0.5, bound=1, true_error=0.25)
    images = [create_image_result("a", true_error=0.1, in_mask=in_mask), create_image_result("b")]
    masked, unmasked = parse_csv(format_images_csv(images, ErrorUnits(name="HU", factor=2000)))
    assert float(masked["true_error_in_units"]) == 200
    assert float(masked["true_error_in_mask_in_units"]) == 500
    assert (masked["estimate_in_mask"], unmasked["estimate_in_mask"]) == ("0.5", "nan")


@pytest.mark.parametrize("name", ["=1+1.png", "+a", "-a", "@a", "\ta"])
def test_images_csv_escapes_spreadsheet_formula(name):
    [row] = parse_csv(format_images_csv([create_image_result(name)], None))
    assert row["image"] == f"'{name}"
