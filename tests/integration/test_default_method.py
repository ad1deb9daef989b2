"""The method `transport` through the commands."""

import numpy as np
import pytest
from helpers import models
from helpers.small_runs import ONE_EPOCH, SOURCE_IMAGES, TARGET_IMAGES, train_small_run

import ganbound
from ganbound import InputError
from ganbound.images.shapes import draw_pairs
from ganbound.runs import active_run
from ganbound.schemas import run_settings
from ganbound.schemas.run_settings import AuditSettings, TrainSettings
from ganbound.schemas.search_settings import TuneSettings

NATIVE_SETTINGS = ONE_EPOCH | {"method": None, "size": None}


@pytest.mark.parametrize("task", ["restoration", "redrawing"])
def test_train_works_at_native_resolution_on_16_bit_grey(task, tmp_path):
    source, target = (
        x[:, :20, :27, :1].astype(np.uint16) * 257 for x in (SOURCE_IMAGES, TARGET_IMAGES)
    )
    result = ganbound.train(source, target, out=tmp_path, task=task, **NATIVE_SETTINGS)
    assert (result.settings["method"], result.settings["size"]) == ("transport", 20)
    [output] = ganbound.translate(result, source[:1], checkpoint=result.scored).outputs.values()
    assert (output.shape, output.dtype) == ((20, 27, 1), np.uint16)
    assert len(np.unique(output)) > 1


def test_repeated_command_continues_with_stored_method(tmp_path):
    result = train_small_run(tmp_path, method="backgan")
    assert train_small_run(tmp_path, method=None).settings == result.settings


@pytest.mark.parametrize(
    ("settings_class", "values", "expected_method"),
    [
        (TrainSettings, {}, "transport"),
        (TuneSettings, {}, "transport"),
        (TrainSettings, {"push": 0.5}, "backgan"),
        (TrainSettings, {"boost": 1}, "backgan"),
        (TuneSettings, {"witnesses": "paper"}, "backgan"),
        (AuditSettings, {}, "transport"),
        (AuditSettings, {"witnesses": "paper"}, "backgan"),
    ],
)
def test_default_method_is_a_gan_where_one_is_required(settings_class, values, expected_method):
    assert settings_class.from_config(None, values).method == expected_method


def test_train_rejects_pushing_transport(tmp_path):
    with pytest.raises(InputError, match="use --method backgan"):
        train_small_run(tmp_path, method="transport", push=0.5)


@pytest.mark.parametrize(("method", "expected_resource"), [("transport", 3), ("backgan", 9)])
def test_default_resource_depends_on_method(method, expected_resource):
    assert TuneSettings.from_config(None, {"method": method}).resource == expected_resource


def list_trained_witnesses(result):
    return [witness.name for witness in result.witnesses if witness.steps]


def test_audit_spends_extra_minutes_on_witnesses_once(tmp_path, monkeypatch):
    (source, truth), target = draw_pairs(24, seed=1), draw_pairs(24, seed=2)[1]
    monkeypatch.setattr(run_settings, "DEFAULT_MINUTES", 0.05)
    settings = {"encoder": "pixels", "size": 32, "width": 4, "minutes": 0.1}
    first = ganbound.audit(source, target, {"true": truth}, out=tmp_path, **settings)
    assert list_trained_witnesses(first) == ["witness-1", "witness-2"]
    monkeypatch.setattr(active_run, "fit_teacher_data", None)
    monkeypatch.setattr(active_run.EvaluationSet, "from_sample", None)
    second = ganbound.audit(source, target, {"dim": truth // 2}, out=tmp_path)
    assert [w.steps for w in second.witnesses] == [w.steps for w in first.witnesses]
    assert second.candidate("true").distance == first.candidate("true").distance


def test_audit_of_restoration_trains_nothing_in_extra_minutes():
    outputs = {"good": models.MODEL_OUTPUTS["good"]}
    result = ganbound.audit(
        models.SOURCE, models.TARGET, outputs, inputs=models.INPUTS, encoder="pixels", minutes=6
    )
    assert list_trained_witnesses(result) == []
