"""The files that a run's page offers for download. The page contains them."""

import base64
from typing import NamedTuple

from ganbound.report.chart_export import export_chart
from ganbound.report.formatting import get_candidate_noun
from ganbound.report.latex import format_latex_table
from ganbound.report.method_text import BIBTEX_ENTRY, REFERENCE, describe_error, describe_method
from ganbound.report.ranking_chart import RankingChart
from ganbound.report.ranking_table import build_ranking_table
from ganbound.report.summary_text import format_pair_count
from ganbound.report.tables import format_candidates_csv
from ganbound.schemas.results import RunResult

_MEDIA_TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf", "csv": "text/csv"}


class Download(NamedTuple):
    label: str
    file_name: str
    content: bytes

    @property
    def uri(self) -> str:
        media_type = _MEDIA_TYPES.get(self.file_name.rpartition(".")[2], "application/octet-stream")
        return f"data:{media_type};base64,{base64.b64encode(self.content).decode()}"


class Exports(NamedTuple):
    method: str
    downloads: list[Download]


def build_exports(result: RunResult, chart: RankingChart | None) -> Exports:
    method, table = f"{describe_method(result)}\n\n{REFERENCE}", build_ranking_table(result)
    downloads = [
        Download(f"Chart as {file_format.upper()}", f"ranking.{file_format}", content)
        for file_format, content in (export_chart(chart) if chart else {}).items()
    ]
    texts = [
        ("Table as CSV", "ranking.csv", format_candidates_csv(table.rows, result.units)),
        ("Table as LaTeX", "ranking.tex", format_latex_table(table, _format_caption(result))),
        ("Method as text", "method.txt", f"{method}\n"),
        ("Citation as BibTeX", "citation.bib", BIBTEX_ENTRY),
    ]
    downloads += [
        Download(label, name, text.encode(errors="replace")) for label, name, text in texts
    ]
    return Exports(method, downloads)


def _format_caption(result: RunResult) -> str:
    count = len(result.labeled_inputs)
    pairs = f"with {format_pair_count(count)}" if count else "without true pairs"
    return (
        f"{get_candidate_noun(result.command).capitalize()}s, ranked by ganbound {result.version} "
        f"{pairs}. The estimate is of the {describe_error(result)}. A tied one cannot be "
        "distinguished from the best."
    )
