"""Entry point, run from the repository root: `python -m benchmarks SUITE COMMAND ...`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

SUITE_DESCRIPTIONS = {
    "accuracy": "compare rankings and estimates with true errors",
    "speed": "measure run time and memory",
    "paper": "reproduce the paper's experiments",
}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    suite_parsers = parser.add_subparsers(metavar="SUITE", required=True)
    for name, description in SUITE_DESCRIPTIONS.items():
        suite_parser = suite_parsers.add_parser(name, help=description, description=description)
        # Import only the requested suite: the others' imports would distort speed measurements.
        if arguments and arguments[0] == name:
            command_parsers = suite_parser.add_subparsers(metavar="COMMAND", required=True)
            import_module(f"benchmarks.{name}.cli").add_commands(command_parsers)
    options = parser.parse_args(arguments)
    options.handler(options)


if __name__ == "__main__":
    main()
