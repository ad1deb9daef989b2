import re
from xml.etree import ElementTree

import pytest
from helpers.reports import create_candidate, create_run_result

from ganbound.report.chart_export import export_chart
from ganbound.report.latex import escape_latex, format_latex_table
from ganbound.report.method_text import describe_method
from ganbound.report.ranking_chart import build_ranking_chart
from ganbound.report.ranking_table import build_ranking_table
from ganbound.version import VERSION

pytestmark = pytest.mark.charts


def create_ranked_result(estimates_by_name, **fields):
    candidates = [
        create_candidate(
            name,
            rank=rank,
            estimate=estimate,
            estimate_lower=estimate / 2,
            estimate_upper=estimate * 2,
            admissible=not name.startswith("failed"),
        )
        for rank, (name, estimate) in enumerate(estimates_by_name.items(), 1)
    ]
    return create_run_result(candidates, **fields)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("50%_a&b#$", r"50\%\_a\&b\#\$"),
        ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("[1]\n\n<", r"{[}1{]}  \textless{}"),
    ],
)
def test_escape_latex_leaves_no_active_character(text, expected):
    assert escape_latex(text) == expected


def test_latex_table_has_label_free_columns_beside_combined_ones():
    result = create_ranked_result({"a_1": 0.1, "b": 0.2})
    for candidate, rank in zip(result.candidates, (2, 1), strict=True):
        candidate.label_free_rank, candidate.label_free_estimate = rank, 0.3
        candidate.pair_error = 0.15
    lines = format_latex_table(build_ranking_table(result), "50%").splitlines()
    assert r"\caption{50\%}" in lines
    assert r"2 & b &  & 0.200 & 0.10--0.40 & 0.150 & 1 & 0.300 \\" in lines
    assert any(line.startswith(r"\textbf{1} & \textbf{a\_1}") for line in lines)


def test_chart_axis_contains_every_drawn_interval():
    chart = build_ranking_chart(create_ranked_result({"a": 0.01, "b": 0.052, "failed": 0.5}))
    assert [row.is_drawn for row in chart.rows] == [True, True, False]
    assert chart.ticks[0] == 0 and 0.104 <= chart.ticks[-1] < 0.2


def test_chart_of_many_candidates_keeps_last_checkpoint():
    result = create_ranked_result({f"step-{index}": 0.1 + index / 1000 for index in range(200)})
    result.candidates[-1].distance = 0.5
    chart = build_ranking_chart(result)
    assert (len(chart.rows), chart.omitted_count) == (20, 180)
    assert (chart.rows[-1].label, chart.rows[-1].remark) == ("step-199", "last checkpoint")


@pytest.mark.filterwarnings("error")
def test_exported_chart_has_names_as_text():
    names = [r"$\frac$ <script>", "画像\x01"]
    files = export_chart(build_ranking_chart(create_ranked_result(dict.fromkeys(names, 0.1))))
    texts = [
        element.text for element in ElementTree.fromstring(files["svg"]).iterfind(".//{*}text")
    ]
    assert {f"1. {names[0]}", "2. 画像 "} <= set(texts)
    assert set(re.findall(rb"/Subtype /(Type3|CIDFontType2)", files["pdf"])) == {b"CIDFontType2"}


def test_method_names_version_settings_and_pairs_but_no_path():
    result = create_ranked_result({"a": 0.1, "b": 0.2}, labeled_inputs=["0.png", "1.png"])
    result.settings["encoder"] = "../private/my-encoder"
    text = describe_method(result)
    expected = f"ganbound {VERSION}", "encoder my-encoder", "threshold=0.6", "2 true pairs"
    assert [phrase for phrase in expected if phrase not in text] == []
    assert "private" not in text and "0.100 (90% interval 0.050 to 0.20)" in text
