"""Typed settings as command-line options, so that each is declared once."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Optional, get_args

import typer

from ganbound.errors import InputError
from ganbound.options import Options

_CONFIG_OPTION = typer.Option(help="A TOML file of settings. Options override it.")
# The preset or the method replaces the default of their fields.
_PRESET_DEPENDENT_SETTINGS = {"distance", "size"}


def create_keyword_parameter(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


def build_settings_parameters(settings_type: type[Options]) -> list[inspect.Parameter]:
    """Return `--config`, and one option for each setting. An omitted option is None."""
    parameters = [create_keyword_parameter("config", Annotated[Path | None, _CONFIG_OPTION])]
    for name, field in settings_type.model_fields.items():
        if field.description is None:  # A TOML table, which no scalar option can hold.
            continue
        has_default = not field.is_required() and field.default is not None
        has_default &= name not in _PRESET_DEPENDENT_SETTINGS
        option = typer.Option(
            help=field.description,
            show_default=str(field.default) if has_default else False,
        )
        # A setting that takes a name or a Python object takes only the name here.
        value_type = str if str in get_args(field.annotation) else field.annotation
        annotation: Any = Annotated[Optional[value_type], option]  # noqa: UP045
        parameters.append(create_keyword_parameter(name, annotation))
    return parameters


def parse_space_options(options: list[str] | None) -> dict[str, object] | None:
    """Convert `depth=1,2,4` and `lr=1e-4..1e-2` to a `space` whose values are still strings."""
    space: dict[str, object] = {}
    for option in options or []:
        name, equals_sign, values = option.partition("=")
        name = name.strip().replace("-", "_")
        if not equals_sign or name in space:
            raise InputError(
                f"Invalid --space {option}. Name each setting once, as in depth=1,2,4 or "
                "lr=1e-4..1e-2."
            )
        low, range_separator, high = values.partition("..")
        choices = [value.strip() for value in values.split(",")]
        space[name] = {"low": low, "high": high} if range_separator else choices
    return space or None
