import sys
import time

import pytest
from helpers.reports import create_candidate
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ganbound.errors import InputError
from ganbound.report.tensorboard import check_installed, write_checkpoint, write_final_curves
from ganbound.schemas.run_settings import TrainSettings


def read_curve(directory, tag):
    events = EventAccumulator(str(directory / "tensorboard")).Reload()
    return [(event.step, event.value) for event in events.Scalars(tag)]


def test_final_curves_replace_events_of_training(tmp_path, monkeypatch):
    checkpoints = [create_candidate("a", step=step, losses={"gan": step / 8}) for step in (4, 8)]
    for checkpoint in checkpoints:
        write_checkpoint(tmp_path, checkpoint)
    assert read_curve(tmp_path, "losses/gan") == [(4, 0.5), (8, 1)]
    # Event files are read in the order of the second in their name.
    end_time = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: end_time)
    write_final_curves(tmp_path, checkpoints)
    assert read_curve(tmp_path, "losses/gan") == [(4, 0.5), (8, 1)]


def test_final_curves_tag_series_and_default_to_index(tmp_path):
    candidates = [
        create_candidate("a", series="../run", step=7, estimate=0.5),
        create_candidate("b", estimate=0.25),
    ]
    write_final_curves(tmp_path, candidates)
    assert read_curve(tmp_path, "estimate/../run") == [(7, 0.5)]
    assert read_curve(tmp_path, "estimate") == [(1, 0.25)]
    assert [path.name for path in tmp_path.iterdir()] == ["tensorboard"]


def test_check_installed_requires_extra_only_if_enabled(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    check_installed(TrainSettings())
    with pytest.raises(InputError, match="'tensorboard' extra"):
        check_installed(TrainSettings(tensorboard=True))
