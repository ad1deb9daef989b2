"""The Jinja environment of all pages."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel

from ganbound.report import (
    color_scale,
    formatting,
    markup,
    search_charts,
    summary_text,
    training_charts,
    validation_text,
)
from ganbound.report.gallery import TILE_SIZE
from ganbound.report.ranking_table import build_ranking_table
from ganbound.report.terms import TERMS, TermDefinitions
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import REPORT_FILE

# Of groups and of skipped files. `result.json` has all of them.
_MAX_LISTED_ITEMS = 200
_FILTERS = (
    build_ranking_table,
    formatting.describe_admissibility,
    formatting.describe_selection_state,
    formatting.format_estimate_interval,
    formatting.format_in_units,
    formatting.format_metric,
    formatting.get_masked_errors,
    formatting.shorten_names,
    formatting.sort_by_rank,
    markup.mark_name,
    markup.mark_prose,
    summary_text.describe_alternative,
    summary_text.format_title,
    summary_text.list_answers,
    validation_text.describe_agreement_scope,
    validation_text.format_statistic,
    validation_text.format_statistic_interval,
)


def write_page(
    directory: Path, template: str, result: BaseModel, headline: str, **context: Any
) -> None:
    """Render `templates/{template}.html` to `report.html` in `directory`."""
    page = _get_environment().get_template(f"{template}.html")
    html = page.render(context, result=result, headline=headline, terms=TermDefinitions())
    write_atomic(directory / REPORT_FILE, html)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ganbound.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {function.__name__: function for function in _FILTERS}
    environment.globals |= {
        "training_charts": training_charts,
        "search_charts": search_charts,
        "format_heat_gradient": color_scale.format_heat_gradient,
        "list_heat_colors": color_scale.list_heat_colors,
        "glossary": sorted(TERMS, key=lambda term: term.name.lower()),
        "tile_size": TILE_SIZE,
        "max_listed_items": _MAX_LISTED_ITEMS,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
