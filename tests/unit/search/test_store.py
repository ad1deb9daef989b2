import json

import pytest

from ganbound.errors import InputError
from ganbound.methods.settings import MethodSettings
from ganbound.search.plan import NetworkSpec
from ganbound.search.store import SearchStore
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import RunDirectory
from ganbound.storage.tensors import load_metadata, save_tensors


def test_store_reads_and_writes_format_1_search_state(tmp_path):
    rung = {"share": 1 / 3, "steps": 4, "estimate": 0.2, "discrepancy": 0.5, "admissible": True}
    rung |= {"frechet_distance": None, "losses": {"cycle": 0.1}, "promoted": True}
    content = {"elapsed": 12.0, "full_seconds": 3.0, "rungs": {"trial-001": [rung]}}
    write_atomic(path := tmp_path / "state" / "search.json", json.dumps(content))
    store = SearchStore(RunDirectory(tmp_path))
    assert (store.search_state.elapsed_seconds, store.search_state.full_trial_seconds) == (12, 3)
    store.save_search_state()
    assert json.loads(path.read_text()) == content


def test_store_reads_and_writes_format_1_trial_state(tmp_path):
    directory, trial = RunDirectory(tmp_path), NetworkSpec("trial-001", MethodSettings(), seed=0)
    metadata = {"steps": 6, "seconds": 2.0, "share": 0.5, "reached": 0.25, "parameters": 10}
    metadata |= {"losses": {"cycle": 0.1}, "flaw": None, "note": ""}
    save_tensors(path := directory.get_state_path(trial.name), {}, metadata)
    store = SearchStore(directory)
    state = store.get_state(trial)
    assert (state.trained_fraction, state.completed_rung) == (0.5, 0.25)
    store.discard_trainer(trial)
    assert load_metadata(path) == metadata


def test_store_rejects_corrupt_search_state(tmp_path):
    write_atomic(tmp_path / "state" / "search.json", "{")
    with pytest.raises(InputError, match="is corrupt"):
        SearchStore(RunDirectory(tmp_path))
