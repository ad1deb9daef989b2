"""Turns a command's signature into a call of its Python function, with progress and errors."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import ganbound
from ganbound.cli.help_layout import GroupedCommand
from ganbound.cli.results import print_warnings
from ganbound.cli.settings_options import (
    build_settings_parameters,
    create_keyword_parameter,
    parse_space_options,
)
from ganbound.cli.terminal import TerminalProgress, create_console
from ganbound.errors import InputError, is_out_of_memory
from ganbound.images.paths import parse_image_path
from ganbound.options import Options
from ganbound.progress import Progress
from ganbound.schemas.run_settings import AuditSettings

# Takes a command's result and its `--out`.
type ResultPrinter = Callable[[Any, Path], None]

_EXIT_INVALID_INPUT, _EXIT_INTERRUPTED = 2, 130
_INPUT_PATH_ARGUMENTS = (
    *("source", "target", "inputs", "run", "images"),
    *("truth", "mask", "real", "generated"),
)
_QUIET_OPTION = typer.Option(
    "--quiet", "-q", help="Print only errors, and a status that is not ok."
)
_JSON_OPTION = typer.Option("--json", help="Print the result as JSON.")
_COMMON_PARAMETERS = (
    create_keyword_parameter("quiet", Annotated[bool, _QUIET_OPTION], False),
    create_keyword_parameter("as_json", Annotated[bool, _JSON_OPTION], False),
)


def register_command(
    app: typer.Typer,
    print_result: ResultPrinter,
    interrupt_hint: str,
    settings_type: type[Options] | None = None,
) -> Callable[[Callable[..., None]], None]:
    """Return a decorator that adds a command with a function's name, docstring and parameters.

    Args:
        app: Receives the command.
        print_result: Called unless `--quiet` or `--json` is given.
        interrupt_hint: Printed after Ctrl-C.
        settings_type: Each of its fields becomes an option, and `--config` is added.
    """

    def add_command(declaration: Callable[..., None]) -> None:
        def run_command(**arguments: Any) -> None:
            # As named parameters, their annotations would override those of `__signature__`.
            quiet, as_json = arguments.pop("quiet"), arguments.pop("as_json")
            with _exit_on_error(interrupt_hint):
                if "space" in arguments:
                    arguments["space"] = parse_space_options(arguments["space"])
                _check_arguments(arguments, settings_type)
                with nullcontext(Progress()) if quiet else TerminalProgress() as progress:
                    result = getattr(ganbound, declaration.__name__)(**arguments, progress=progress)
            if as_json:
                # `json.dumps` escapes non-ASCII characters, so any encoding of stdout works.
                print(json.dumps(json.loads(result.model_dump_json()), indent=2))
            elif quiet:
                print_warnings(result)
            else:
                print_result(result, arguments["out"])

        parameters = [*inspect.signature(declaration).parameters.values(), *_COMMON_PARAMETERS]
        parameters += build_settings_parameters(settings_type) if settings_type else []
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        app.command(declaration.__name__, cls=GroupedCommand, help=declaration.__doc__)(run_command)

    return add_command


def _check_arguments(arguments: Mapping[str, Any], settings_type: type[Options] | None) -> None:
    """Reject a missing path or an invalid setting before the slow import of PyTorch."""
    for name in _INPUT_PATH_ARGUMENTS:
        if arguments.get(name) is not None:
            parse_image_path(str(arguments[name]))
    # An existing audit supplies stored settings, without which these may be invalid.
    if settings_type is None or (settings_type is AuditSettings and arguments["out"].exists()):
        return
    overrides = {name: arguments.get(name) for name in settings_type.model_fields}
    settings_type.from_config(arguments["config"], overrides)


@contextmanager
def _exit_on_error(interrupt_hint: str) -> Iterator[None]:
    """Print a message instead of a traceback for the errors that a user can cause."""
    exit_code = _EXIT_INVALID_INPUT
    try:
        yield
    except InputError as error:
        message = f"Error: {error}"
    except OSError as error:
        message = f"Error: {error}. Check the path, its permissions and the free space."
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        message = "Error: out of memory. Try a smaller --size or --batch-size."
    except KeyboardInterrupt:
        message, exit_code = f"Interrupted. {interrupt_hint}", _EXIT_INTERRUPTED
    else:
        return
    create_console(stderr=True).print(message)
    raise typer.Exit(exit_code)
