"""Result rows as Markdown tables and JSON files."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

type Row = dict[str, Any]

MISSING_VALUE = "–"


def format_table(rows: Iterable[Row], column_formats: Mapping[str, str]) -> str:
    """Return a Markdown table. `column_formats` maps row keys to `str.format` templates."""
    cells = (
        [
            MISSING_VALUE if row[key] is None else template.format(row[key])
            for key, template in column_formats.items()
        ]
        for row in rows
    )
    return format_markdown([key.replace("_", " ") for key in column_formats], cells)


def format_markdown(header: Sequence[str], cells: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *cells)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def round_row(row: Row) -> Row:
    return {key: round(value, 4) if type(value) is float else value for key, value in row.items()}


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """Write a JSON array with one row per line, so that diffs are readable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")
