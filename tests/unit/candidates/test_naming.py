import pytest
import torch
from helpers.candidates import TRUE_OUTPUTS

from ganbound.candidates.naming import get_candidate_directories, name_candidates
from ganbound.errors import InputError
from ganbound.schemas.candidate_spec import CandidateSpec


@pytest.fixture
def directories(tmp_path):
    paths = [tmp_path.resolve() / name for name in ("first/outputs", "second/outputs", "third")]
    for path in paths:
        path.mkdir(parents=True)
    return paths


def test_paths_are_named_by_shortest_unique_suffix(directories):
    named = name_candidates([directories[:2], f"{directories[2]}:left", torch.neg])
    assert list(named) == ["neg", "first/outputs", "second/outputs", "third:left"]
    assert get_candidate_directories(named) == directories


def test_path_reuses_existing_name_only_for_same_location(directories):
    existing_specs = [CandidateSpec(name="outputs", kind="outputs", location=str(directories[0]))]
    assert list(name_candidates(directories[:1], existing_specs)) == ["outputs"]
    assert list(name_candidates(directories[1:2], existing_specs)) == ["second/outputs"]


def test_objects_are_named_by_key_function_or_type():
    candidates = [{"model": torch.neg}, lambda x: x, lambda x: x, TRUE_OUTPUTS, [*TRUE_OUTPUTS]]
    named = name_candidates(candidates, [CandidateSpec(name="lambda", kind="memory")])
    assert list(named) == ["model", "lambda-2", "lambda-3", "ndarray", "list"]


def test_name_candidates_rejects_empty_list():
    with pytest.raises(InputError, match="CANDIDATE is missing"):
        name_candidates([None, []])
