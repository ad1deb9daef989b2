from types import SimpleNamespace
from unittest import mock

import pytest

from ganbound.auditing.image_scores import reserve_scoring_time
from ganbound.progress import Progress
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.run_settings import AuditSettings


@pytest.mark.parametrize(
    ("kind", "pass_seconds", "expected_seconds", "is_announced"),
    [("outputs", 1, 10, False), ("outputs", 24, 13.25, True), ("onnx", 24, 13.25, False)],
)
def test_reserve_scoring_time_announces_only_directories_that_exceed_budget(
    kind, pass_seconds, expected_seconds, is_announced
):
    specs, progress = [CandidateSpec(name="model", kind=kind)], mock.Mock(Progress)
    plan = SimpleNamespace(
        manifest=SimpleNamespace(settings=AuditSettings(minutes=1), candidates=specs),
        inputs=SimpleNamespace(names=range(160)),
        sample=SimpleNamespace(names=range(16)),
        image_seconds={"model": 0.0},
    )
    assert reserve_scoring_time(plan, pass_seconds, progress) == pytest.approx(expected_seconds)
    messages = [call.args[0] for call in progress.say.mock_calls]
    assert ["takes about 4.0 min" in message for message in messages] == [True] * is_announced
