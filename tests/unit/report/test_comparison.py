import pytest

from ganbound.metrics.set_metrics import SetComparison, SetMetrics
from ganbound.report.comparison import describe_comparison

pytestmark = pytest.mark.charts


def create_metrics(**fields):
    distances = dict.fromkeys(["frechet_distance", "kid", "mmd", "inception_style_score"], 0)
    classifier = {"classifier_accuracy": 0.5, "classifier_p_value": 0.5}
    return SetMetrics(**distances | classifier | {"precision": 0.85, "recall": 0.85} | fields)


def create_comparison(group_baseline=None, **fields):
    return SetComparison(
        **dict(create_metrics(**fields)), real_halves=create_metrics(), real_folders=group_baseline
    )


@pytest.mark.parametrize(
    ("fields", "expected_headline", "expected_defects"),
    [
        ({}, "No difference was found", []),
        ({"classifier_p_value": 0}, "The sets differ, in no plain way", []),
        ({"precision": 0.2}, "The generated images are blurry or noisy", ["blurry or noisy"]),
        ({"recall": 0.2}, "The generated set drops modes", ["drops modes"]),
    ],
)
def test_describe_comparison_names_defect(fields, expected_headline, expected_defects):
    description = describe_comparison({"pixels": create_comparison(**fields)}, 500, True)
    assert (description["headline"], description["faults"]) == (expected_headline, expected_defects)
    assert description["differ"] == bool(fields)


def test_describe_comparison_takes_defects_from_pixel_features_only():
    pretrained = create_comparison(recall=0.1, classifier_p_value=0)
    metrics_by_features = {"pixels": create_comparison(), "resnet-50": pretrained}
    description = describe_comparison(metrics_by_features, 500, True)
    assert (description["differ"], description["faults"]) == (True, [])
    assert "tells the sets apart, on resnet-50." in description["explanation"]


@pytest.mark.parametrize(
    ("has_subject_groups", "expected_defects"), [(True, []), (False, ["drops modes"])]
)
def test_describe_comparison_allows_for_differences_between_subjects(
    has_subject_groups, expected_defects
):
    comparison = create_comparison(create_metrics(recall=0.2, classifier_p_value=0), recall=0.2)
    description = describe_comparison({"pixels": comparison}, 500, has_subject_groups)
    assert description["faults"] == expected_defects
    assert ("--no-groups" in description["explanation"]) == has_subject_groups


@pytest.mark.parametrize(("image_count", "has_warning"), [(49, True), (50, False)])
def test_describe_comparison_warns_of_small_sets(image_count, has_warning):
    notes = describe_comparison({"pixels": create_comparison()}, image_count, True)["notes"]
    assert notes[0].startswith(f"With only {image_count} images") == has_warning
