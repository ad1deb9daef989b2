import html
import re

import pytest
from helpers.reports import (
    create_candidate,
    create_image_result,
    create_run_result,
    create_scored_image,
)

from ganbound.report.gallery import Gallery, GalleryBuilder
from ganbound.report.page import write_report
from ganbound.schemas.results import AuditResult
from ganbound.schemas.rows import CandidateResult, WitnessResult
from ganbound.schemas.search_results import SearchResult, TrialResult

pytestmark = pytest.mark.charts


def render_report(directory, result, gallery=None):
    write_report(directory, result, gallery or Gallery())
    return (directory / "report.html").read_text(encoding="utf-8")


def parse_table(page, table_id):
    """Return the text of each cell, by row."""
    [table] = re.findall(rf'<table id="{table_id}".*?</table>', page, re.DOTALL)
    return [
        [
            html.unescape(re.sub("<.*?>", "", cell))
            for cell in re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row)
        ]
        for row in re.findall(r"<tr.*?</tr>", table, re.DOTALL)
    ]


def test_train_report_lists_ranks_intervals_and_ties(tmp_path):
    limits = {"estimate_lower": 0.05, "estimate_upper": 0.21}
    candidates = [
        create_candidate("early", step=1, rank=3, admissible=False, **limits),
        create_candidate("<b>middle", step=2, rank=1, **limits),
        create_candidate("late", step=3, rank=2, **limits),
    ]
    result = create_run_result(candidates, tied_candidates=["<b>middle", "late"])
    page = render_report(tmp_path, result)
    assert [row[:5] for row in parse_table(page, "candidates")] == [
        ["rank", "name", "", "estimate", "90% interval"],
        ["1", "<b>middle", "best", "0.100", "0.050–0.21"],
        ["2", "late", "tied", "0.100", "0.050–0.21"],
        ["3", "early", "not admissible", "0.100", "0.050–0.21"],
    ]
    assert "<b>middle" not in page


def test_report_omits_columns_without_values(tmp_path):
    page = render_report(tmp_path, create_run_result([create_candidate("a", step=1, rank=1)]))
    header = parse_table(page, "candidates")[0]
    assert header == ["rank", "name", "", "estimate", "bound", "discrepancy", "mismatch"]


def test_report_labels_gallery_columns_by_reference_name(tmp_path):
    witnesses = [
        WitnessResult(name="linear_filter", discrepancy=0.9, admissible=False, flaw=None),
        WitnessResult(name="witness-1", discrepancy=0.1, admissible=True, flaw=None, steps=40),
    ]
    builder = GalleryBuilder()
    names = ["witness-1", "linear_filter"]
    builder.add_image(create_scored_image(create_image_result("a.png"), reference_names=names))
    result = create_run_result([create_candidate("a", step=1, rank=1)], witnesses=witnesses)
    page = render_report(tmp_path, result, builder.build_gallery())
    labels = re.findall(r'<div>([\w-]+)<span class="note">(.*?)</span>', page)
    assert labels == [("witness-1", ""), ("linear_filter", "not admissible")]
    rows = parse_table(page, "references")
    assert [row[:2] for row in rows[1:]] == [["linear_filter", ""], ["witness-1", "40"]]


def test_report_defines_each_term_once_after_its_first_use(tmp_path):
    candidates = [create_candidate(name, step=rank, rank=rank) for rank, name in enumerate("ab", 1)]
    page = render_report(tmp_path, create_run_result(candidates, explanation="It is admissible."))
    first_screen, rest = page.partition("<h2>Details")[0].split("</section>", 1)
    assert "<dt>admissible</dt>" in first_screen and "<dt>admissible</dt>" not in rest
    assert "mismatch" not in first_screen.partition("<body>")[2]
    assert rest.count("<dt>mismatch</dt>") == 1


def test_report_omits_shared_directory_from_names_in_prose(tmp_path):
    names = ["run/<i>_1", "run/b"]
    candidates = [create_candidate(name, step=n, rank=n) for n, name in enumerate(names, 1)]
    explanation = "run/<i>_1 beats run/b. Try `<b>` or --truth."
    page = render_report(tmp_path, create_run_result(candidates, explanation=explanation))
    assert (
        '<span class="identifier">&lt;i&gt;_<wbr>1</span> beats <span class="identifier">b</span>. '
        "Try <code>&lt;b&gt;</code> or <code>--truth</code>."
    ) in page
    assert [row[1] for row in parse_table(page, "candidates")[1:]] == names


@pytest.mark.parametrize(("steps", "chart_count"), [((1, 2, 3), 2), ((1, 2), 0), ((1, 1, 2), 0)])
def test_audit_report_has_line_charts_only_for_series(steps, chart_count, tmp_path):
    candidates = [
        create_candidate(f"m{rank}", rank=rank, series="run", step=step)
        for rank, step in enumerate(steps, 1)
    ]
    fields = {"compared_on": 4, "logs": {}, "curves": {}}
    page = render_report(tmp_path, create_run_result(candidates, AuditResult, **fields))
    assert page.count("<svg") == chart_count


def test_search_report_renders_when_every_trial_failed(tmp_path):
    candidate = CandidateResult.from_failure("default", "broken", "It ran out of memory.")
    trial = TrialResult(
        name="default",
        settings={"depth": 2},
        **dict.fromkeys(["seed", "bracket", "share", "steps", "seconds"], 0),
        **dict.fromkeys(["parameters", "estimate", "discrepancy"]),
        usable=False,
        rungs=[],
    )
    for command in ("select", "tune"):
        result = create_run_result(
            [candidate.replace_fields(rank=1)],
            SearchResult,
            command=command,
            status="no_admissible_candidate",
            trials=[trial],
            training_seconds=0,
            **dict.fromkeys(["best", "best_settings", "simplest"]),
        )
        page = render_report(tmp_path, result)
        assert "No trial is fit for use" in page
        row = parse_table(page, "trials")[1]
        assert row == ["1", "default", "broken", "2", "0%", "0", "It ran out of memory."]
