"""Rewrite the generated part of docs/reference.md: commands, method defaults and the Python API."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from typer.core import TyperOption
from typer.main import get_command

import ganbound
from ganbound.cli.app import app
from ganbound.cli.help_layout import COMMAND_GROUPS
from ganbound.integrations.lightning import EstimateCallback
from ganbound.methods.catalog import BUILTIN_METHODS

REFERENCE_PATH = Path(__file__).parents[1] / "docs" / "reference.md"
GENERATED_PATTERN = re.compile(r"(<!-- Start of .*? -->\n).*(<!-- End of )", re.DOTALL)
COMMAND_NAMES = [name for names in COMMAND_GROUPS.values() for name in names]
PUBLIC_METHODS = {
    ganbound.Metric: ("update", "compute", "compute_scores", "find_worst_pairs"),
    EstimateCallback: (),
    ganbound.Monitor: ("__call__",),
    ganbound.Progress: ("say", "update"),
}


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_option(option: Any) -> tuple[str, str]:
    """Return the two cells of an option's row."""
    names = ", ".join(f"`{name}`" for name in (*option.opts, *option.secondary_opts))
    text = option.help
    if choices := re.fullmatch(r"<(.*\|.*)>", option.display_type_rich(ctx=None) or ""):
        text += f" Values: {choices[1].replace('|', ', ')}."
    if option.required:
        text += " Required."
    elif isinstance(option.show_default, str):
        text += f" Default: {option.show_default}."
    elif option.default:
        text += f" Default: {option.default}."
    return names, text


def format_commands() -> Iterator[str]:
    """Yield paragraphs. A group of options that an earlier command has too becomes a link."""
    commands, first_users = get_command(app).commands, {}
    for name in COMMAND_NAMES:
        parameters = commands[name].params
        arguments = {p.name.upper(): p for p in parameters if not isinstance(p, TyperOption)}
        options = [p for p in parameters if isinstance(p, TyperOption) and not p.hidden]
        usage = [label if p.required else f"[{label}]" for label, p in arguments.items()]
        yield f"### {name}"
        yield f"`{' '.join(['ganbound', name, *usage])} [OPTIONS]`"
        yield commands[name].help
        if arguments:
            rows = [(f"`{label}`", p.help) for label, p in arguments.items()]
            yield format_table(("Argument", "Meaning"), rows)
        for title, group in groupby(options, lambda option: option.rich_help_panel):
            table = format_table((title, "Meaning"), map(format_option, group))
            first_user = first_users.setdefault(table, name)
            yield table if first_user == name else f"{title}: as for [{first_user}](#{first_user})."


def format_settings(settings: dict[str, Any]) -> str:
    def format_value(value: Any) -> str:
        if isinstance(value, dict):
            return "{low:g}..{high:g}".format(**value)
        return ",".join(map(str, value)) if isinstance(value, list) else str(value)

    return " ".join(f"`{name}={format_value(value)}`" for name, value in settings.items())


def format_method_defaults() -> str:
    methods_by_cells: dict[tuple[str, ...], list[str]] = {}
    for name, method in BUILTIN_METHODS.items():
        for preset, spec in method.preset_specs.items():
            settings = spec.defaults, {"depth": spec.search_depths}, spec.search_space
            cells = preset, *map(format_settings, settings)
            methods_by_cells.setdefault(cells, []).append(f"`{name}`")
    rows = [(", ".join(names), *cells) for cells, names in methods_by_cells.items()]
    header = "Method", "Preset", "Its settings", "Space of `select`", "Space of `tune`"
    return format_table(header, sorted(rows, key=lambda row: row[1]))


def format_callable(name: str, value: Any) -> str:
    """Return the signature, without annotations, and the docstring."""
    # Without its own `__init__`, a class has that of `object`, with `*args` and `**kwargs`.
    signature = inspect.signature(value.__init__ if inspect.isclass(value) else value)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "args", "kwargs")
    ]
    docstring = "\n".join(f"    {line}".rstrip() for line in inspect.getdoc(value).splitlines())
    return f"**`{name}{inspect.Signature(parameters)}`**\n\n{docstring}"


def format_python_api() -> Iterator[str]:
    for name in COMMAND_NAMES:
        yield format_callable(f"ganbound.{name}", getattr(ganbound, name))
    for cls, method_names in PUBLIC_METHODS.items():
        module = "ganbound" if cls.__name__ in ganbound.__all__ else cls.__module__
        yield format_callable(f"{module}.{cls.__name__}", cls)
        for name in method_names:
            yield format_callable(f"{cls.__name__}.{name}", getattr(cls, name))
    yield "`ganbound.AdversarialMethod` is for [new methods](training.md#your-own-method)."


def render_reference(page: str) -> str:
    """Return `page` with the text between its two markers replaced."""
    paragraphs = [
        *("## Commands", *format_commands()),
        *("## Method defaults", format_method_defaults()),
        *("## Python API", *format_python_api()),
    ]
    text = "\n\n".join(paragraphs)
    return GENERATED_PATTERN.sub(lambda match: f"{match[1]}\n{text}\n\n{match[2]}", page)


if __name__ == "__main__":
    REFERENCE_PATH.write_text(render_reference(REFERENCE_PATH.read_text("utf-8")), "utf-8")
