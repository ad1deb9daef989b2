"""What every command's result has: the version, a notebook display and data frames."""

from html import escape
from typing import TYPE_CHECKING, Any, ClassVar, get_args, get_origin

from pydantic import BaseModel

from ganbound.errors import InputError, import_extra
from ganbound.version import VERSION

if TYPE_CHECKING:
    import pandas

type Row = dict[str, Any]

_MAX_DISPLAYED_ROWS = 10
# A notebook shows those of these fields that a result, or the rows of its table, have.
_SUMMARY_FIELDS = (
    *("status", "best", "headline", "explanation", "advice", "tied_candidates", "estimate"),
    *("bound", "true_error", "pairs", "contradictions", "discrepancy", "checkpoint", "count"),
    *("doubtful", "notes"),
)
_DISPLAYED_COLUMNS = (
    *("rank", "name", "image", "estimate", "estimate_lower", "estimate_upper", "true_error"),
    *("pair_error", "bound", "admissible", "flaw", "features", "frechet_distance", "kid"),
)


class BaseResult(BaseModel):
    # The table that `to_dataframe` returns by default. None for one row of the result's values.
    default_table: ClassVar[str | None] = None

    # Of ganbound. None if the result was stored without it.
    version: str | None = VERSION

    def to_dataframe(self, table: str | None = None) -> "pandas.DataFrame":
        """Return the field `table`, such as "candidates" or "images", with a row for each item.

        Candidates are in the order of their ranks. Nested values become columns such as
        `scores.texture`.
        """
        rows = self._get_rows(table or self.default_table)
        return import_extra("pandas", "pandas", "to_dataframe").json_normalize(rows)

    def _repr_html_(self) -> str:
        """The display in a notebook."""
        summary = "".join(
            f'<tr><th>{name}</th><td style="text-align: left">{escape(text)}</td></tr>'
            for name, text in self._get_summary().items()
        )
        rows = self._get_rows(self.default_table) if self.default_table else []
        return f"<table>{summary}</table>{_render_rows(rows)}"

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """The display in IPython. A notebook also stores it, and `repr` lists every image."""
        printer.text("\n".join(f"{name}: {text}" for name, text in self._get_summary().items()))

    def _get_summary(self) -> dict[str, str]:
        values = {name: getattr(self, name, None) for name in _SUMMARY_FIELDS}
        return {name: text for name, value in values.items() if (text := _format_value(value))}

    def _get_rows(self, table: str | None) -> list[Row]:
        if table is None:
            values = self.model_dump(mode="json").items()
            return [{name: value for name, value in values if not isinstance(value, dict | list)}]
        if table not in (names := self._list_tables()):
            raise InputError(f"table={table!r} is not in this result; expected one of {names}.")
        items = self.model_dump(include={table})[table]
        if isinstance(items, dict):
            return [{table: name, **row} for name, row in items.items()]
        return sorted(items, key=lambda row: row.get("rank") or 0)

    @classmethod
    def _list_tables(cls) -> list[str]:
        """Return the fields that are lists or dictionaries of models."""
        return [
            name
            for name, field in cls.model_fields.items()
            if get_origin(field.annotation) in (list, dict)
            and isinstance(item_type := get_args(field.annotation)[-1], type)
            and issubclass(item_type, BaseModel)
        ]


def _render_rows(rows: list[Row]) -> str:
    displayed = rows[:_MAX_DISPLAYED_ROWS]
    columns = [c for c in _DISPLAYED_COLUMNS if any(row.get(c) is not None for row in displayed)]
    if not columns:
        return ""
    lines = ["".join(f"<th>{column}</th>" for column in columns)]
    for row in displayed:
        lines.append("".join(f"<td>{escape(_format_value(row[c]))}</td>" for c in columns))
    table = "".join(f"<tr>{line}</tr>" for line in lines)
    note = f"<p>The first {len(displayed)} of {len(rows)} rows. to_dataframe() has all.</p>"
    return f"<table>{table}</table>{note if len(rows) > len(displayed) else ''}"


def _format_value(value: object) -> str:
    match value:
        case None:
            return ""
        case float():
            return f"{value:.3g}"
        case list():
            suffix = ["..."] if len(value) > _MAX_DISPLAYED_ROWS else []
            return "; ".join([*value[:_MAX_DISPLAYED_ROWS], *suffix])
        case _:
            return str(value)
