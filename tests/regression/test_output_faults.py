"""Faults of outputs that a mean distance does not show."""

import math

import cv2
import numpy as np
import pytest
from helpers.faults import SPOT_RADIUS, add_checkerboard, add_spot, hide_inputs
from helpers.files import read_csv
from helpers.models import INPUTS, TRUE_OUTPUTS, audit_models, darken_images, draw_photos

import ganbound
from ganbound.cli.results import print_scores
from ganbound.errors import InputError

NEW_SCENES = draw_photos(24, seed=7)
SPOT_BY_INDEX = {index: (12 + index, 14 + index % 2 * 18) for index in range(1, 24, 3)}
ERASED_INDICES = [*SPOT_BY_INDEX][::2]


@pytest.fixture(scope="module")
def audit_result(tmp_path_factory):
    candidates = {
        "checker": add_checkerboard(TRUE_OUTPUTS, 0.03),
        "hidden": hide_inputs(TRUE_OUTPUTS, INPUTS),
        "truth": TRUE_OUTPUTS,
    }
    return audit_models(candidates, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def faulty_pairs():
    """A third of the outputs invent or erase a spot, and the first is blank."""
    scenes, outputs = NEW_SCENES.copy(), NEW_SCENES.copy()
    for index, position in SPOT_BY_INDEX.items():
        (scenes if index in ERASED_INDICES else outputs)[index] = add_spot(scenes[index], *position)
    outputs[0] = 0
    return darken_images(scenes), outputs


@pytest.fixture(scope="module")
def score_case(audit_result, faulty_pairs, tmp_path_factory):
    inputs, outputs = faulty_pairs
    out = tmp_path_factory.mktemp("scores")
    return ganbound.score(audit_result, inputs, outputs=outputs, out=out), out


@pytest.mark.parametrize(
    ("name", "defect"), [("checker", "checkerboard"), ("hidden", "hidden copy")]
)
def test_periodic_defect_is_named_and_neither_wins_nor_ties(audit_result, name, defect):
    assert (audit_result.best, audit_result.tied_candidates) == ("truth", ["truth"])
    assert audit_result.candidate(name).defects == [defect]
    assert any(name in note and defect in note for note in audit_result.notes)


def test_score_flags_blank_output_then_every_spot(score_case):
    result, _ = score_case
    names = [image.image for image in result.images]
    assert result.review[0] == names[0]
    assert set(result.review[1:9]) == {names[index] for index in SPOT_BY_INDEX}
    assert len(result.review[9:]) <= 1
    assert max(result.images, key=lambda image: image.estimate).defects == ["blank"]


def test_anomaly_and_heat_map_peak_at_spot(score_case):
    result, _ = score_case
    for index, position in SPOT_BY_INDEX.items():
        image = result.images[index]
        heat = cv2.imread(result.heatmaps[image.image], cv2.IMREAD_GRAYSCALE)
        heat_peak = np.argwhere(heat == heat.max()).mean(0)[::-1]
        assert math.dist((image.anomaly_x, image.anomaly_y), position) <= SPOT_RADIUS + 1
        assert math.dist(heat_peak, position) <= SPOT_RADIUS + 1


def test_score_writes_review_list_and_overlays_with_boxes(score_case):
    result, out = score_case
    assert [row["image"] for row in read_csv(out / "review.csv")] == result.review
    overlays = [cv2.imread(path) for path in sorted((out / "overlays").iterdir())]
    has_box = [bool((overlay == (255, 255, 0)).all(2).any()) for overlay in overlays]
    assert has_box == [False] + [True] * len(result.review[1:])


def test_terminal_names_faulty_outputs(score_case, capsys):
    result, out = score_case
    print_scores(result, out)
    text, worst = " ".join(capsys.readouterr().out.split()), result.review[1]
    assert f"1 of 24 outputs are blank: {result.review[0]}" in text
    assert f"{len(result.review) - 1} of 24 outputs may hold invented or erased content" in text
    assert f"{worst} at x=" in text


def test_threshold_of_run_flags_single_new_output(audit_result, faulty_pairs):
    for index, expected in ((1, True), (2, False)):
        inputs, outputs = (images[index : index + 1] for images in faulty_pairs)
        result = ganbound.score(audit_result, inputs, outputs=outputs)
        assert result.anomaly_threshold == audit_result.anomaly_threshold
        assert result.images[0].flagged is expected


def test_max_error_and_flag_fraction_select_highest_estimates(audit_result):
    inputs = darken_images(NEW_SCENES[:8])
    by_fraction = ganbound.score(audit_result, inputs, outputs=NEW_SCENES[:8], flag_fraction=0.25)
    ordered = sorted(by_fraction.images, key=lambda image: -image.estimate)
    limit = ordered[2].estimate
    by_limit = ganbound.score(audit_result, inputs, outputs=NEW_SCENES[:8], max_error=limit)
    assert by_fraction.review == by_limit.review == [image.image for image in ordered[:2]]


@pytest.mark.parametrize("settings", [{"max_error": -1}, {"flag_fraction": 10}])
def test_score_rejects_flag_option_out_of_range(audit_result, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        ganbound.score(audit_result, INPUTS, outputs=TRUE_OUTPUTS, **settings)


def test_peers_count_for_known_pixels_not_for_known_names(audit_result):
    stored = [image for image in audit_result.images if image.candidate == "truth"]
    known = ganbound.score(audit_result, INPUTS[::-1], outputs=TRUE_OUTPUTS[::-1]).images[::-1]
    new = ganbound.score(audit_result, darken_images(NEW_SCENES), outputs=NEW_SCENES).images
    assert [i.estimate for i in known] == pytest.approx([i.estimate for i in stored], rel=0.02)
    assert all(image.estimate_without_peers for image in known)
    assert not any(image.estimate_without_peers for image in new)
