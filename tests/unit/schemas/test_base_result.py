import sys
from pathlib import Path
from unittest import mock

import pytest
from helpers.reports import create_candidate, create_image_result, create_run_result

from ganbound import InputError
from ganbound.runs.stored_run import read_result
from ganbound.schemas.results import ExportResult, TrainResult
from ganbound.storage.run_directory import RunDirectory
from ganbound.version import VERSION


@pytest.fixture
def result():
    candidates = [
        create_candidate(f"<i>{rank}", rank=rank, scores={"texture": rank})
        for rank in range(12, 0, -1)
    ]
    images = [create_image_result("a.png")]
    return create_run_result(candidates, explanation="Use <i>1.", images=images)


def test_notebook_display_has_escaped_summary_and_first_rows(result):
    html = result._repr_html_()
    assert "Use &lt;i&gt;1." in html and "<i>" not in html
    assert "&lt;i&gt;10<" in html and "&lt;i&gt;11" not in html and "10 of 12 rows" in html


def test_text_display_omits_tables(result):
    result._repr_pretty_(printer := mock.Mock(), False)
    [text] = printer.text.call_args.args
    assert text.startswith("status: ok\nbest: <i>1\n") and "a.png" not in text


def test_dataframe_has_rows_of_named_table(result):
    pytest.importorskip("pandas")
    candidates = result.to_dataframe()
    assert [*candidates["rank"]] == [*candidates["scores.texture"]] == [*range(1, 13)]
    assert [*result.to_dataframe("images")["image"]] == ["a.png"]
    fields = {"checkpoint": "a", "file": Path("a.onnx"), "channels": 3, "side": None, "stride": 4}
    [row] = ExportResult(status="ok", **fields).to_dataframe().to_dict("records")
    assert (row["version"], row["stride"]) == (VERSION, 4)


def test_result_stored_without_version_does_not_get_current_one():
    directory = RunDirectory(Path(__file__).parents[2] / "data" / "format-1" / "run")
    assert read_result(directory, TrainResult).version is None


def test_dataframe_errors_name_remedy(result):
    with pytest.raises(InputError, match=r"table='notes'.*'candidates'"):
        result.to_dataframe("notes")
    with mock.patch.dict(sys.modules, pandas=None), pytest.raises(InputError, match="pip install"):
        result.to_dataframe()
