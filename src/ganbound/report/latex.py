"""The ranking table as LaTeX, in which users' text stays text."""

from ganbound.report.formatting import remove_control_characters
from ganbound.report.ranking_table import Column, RankingTable

# A paper's table has no room for the diagnostics. The CSV has them.
_OMITTED_FIELDS = "bound", "discrepancy", "mismatch", "precision", "recall", "frechet_distance"
_TEXT_FIELDS = "name", "state", "setting"
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After `\\`, these would be its arguments.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
        "–": "--",
    }
)


def escape_latex(text: str) -> str:
    return remove_control_characters(text).translate(_ESCAPES)


def format_latex_table(table: RankingTable, caption: str) -> str:
    """Return a `table` environment, with the best candidate in bold."""
    columns = [column for column in table.columns if column.field not in _OMITTED_FIELDS]
    alignments = "".join("l" if column.field in _TEXT_FIELDS else "r" for column in columns)
    rows = [
        _format_row([_format_cell(column, index, state == "best") for column in columns])
        for index, state in enumerate(table.states)
    ]
    lines = [
        r"% Requires \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escape_latex(caption)}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _format_row([_format_heading(column.label) for column in columns]),
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _format_heading(label: str) -> str:
    """A label of two words takes two lines, so that the table fits a page."""
    words = [*map(escape_latex, label.split())]
    return rf"\shortstack{{{r'\\'.join(words)}}}" if words[1:] else "".join(words)


def _format_cell(column: Column, index: int, is_bold: bool) -> str:
    text = escape_latex(column.cells[index].text)
    return rf"\textbf{{{text}}}" if is_bold else text


def _format_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
