import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ganbound.errors import InputError
from ganbound.images.matching import OUTPUT_SUFFIXES, match_names
from ganbound.images.sources import ImageSource

STEMS = st.lists(st.from_regex(r"([pq]/){0,2}[0-9]{1,2}", fullmatch=True), min_size=1, unique=True)


def match_outputs(input_names, output_names):
    return match_names(input_names, ImageSource("outputs", output_names, None))


@pytest.mark.parametrize(
    ("input_names", "output_names"),
    [
        (["a.jpg", "b.c.JPG"], ["A.png", "b.c_fake_B.tif"]),
        (["a.jpg"], ["a.jpg.png"]),
        (["p1/0.png", "p2/0.png"], ["images/p1/0_out.png", "images/p2/0_out.png"]),
        (["p1/a.png", "p2/b.png"], ["a.png", "b.png"]),
        (["in/a.png", "in/b.png"], ["x/a.png", "y/b.png"]),
        (["0.png", "p/0.png"], ["0.png", "p/0.png"]),
        (["a.png", "a_out.png"], ["a.png", "a_out.png"]),
        (["p1/mr.nii/00000", "p2/mr.nii/00000"], ["p1/ct.nii/00000", "p2/ct.nii/00000"]),
    ],
)
def test_match_names_matches_by_path_or_stem(input_names, output_names):
    expected = dict(zip(input_names, output_names, strict=True))
    assert match_outputs(input_names, output_names[::-1]) == expected


def test_match_names_ignores_same_stem_in_other_patient_directory():
    matches = match_outputs(["p1/0.png", "p2/1.png"], ["p1/0.png", "p1/1.png"])
    assert matches == {"p1/0.png": "p1/0.png"}


@pytest.mark.parametrize(
    ("input_names", "output_names", "expected_message"),
    [
        (["p1/0.png", "p2/0.png"], ["0.png"], "p1/0.png, p2/0.png"),
        (["a.png"], ["a.png", "a_fake.png"], "a.png and a_fake.png"),
        (["a.png"], ["epoch1/a.png", "epoch2/a.png"], "one directory for each model"),
    ],
)
def test_match_names_rejects_ambiguous_match(input_names, output_names, expected_message):
    with pytest.raises(InputError, match=expected_message):
        match_outputs(input_names, output_names)


@settings(derandomize=True, max_examples=50)
@given(STEMS, st.sampled_from(["", *OUTPUT_SUFFIXES]), st.randoms(use_true_random=False))
def test_match_names_is_independent_of_output_order(stems, suffix, rng):
    expected = {f"{stem}.jpg": f"{stem}{suffix}.png" for stem in stems}
    shuffled_outputs = rng.sample(list(expected.values()), len(stems))
    assert match_outputs(list(expected), shuffled_outputs) == expected
