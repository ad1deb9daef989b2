"""The commands of the paper's experiments."""

import argparse
import json
import os
from collections.abc import Callable
from pathlib import Path

from benchmarks.paper import ring, summary, table1
from benchmarks.paper.published import PAPER_DATASETS
from benchmarks.paper.scales import SCALES

RESULTS_DIRECTORY = Path(__file__).parents[1] / "results"


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    def add_command(name: str, handler: Callable[..., None]) -> argparse.ArgumentParser:
        summary = handler.__doc__.splitlines()[0]
        parser = subparsers.add_parser(name, help=summary, description=handler.__doc__)
        parser.set_defaults(handler=handler)
        return parser

    parser = add_command("table1", table1.reproduce_table)
    parser.add_argument("data", type=Path, help="has SET/{train,val} with side-by-side pairs")
    parser.add_argument("--work", type=Path, default=Path("runs/table1"))
    parser.add_argument("--scale", choices=SCALES, default="cpu")
    parser.add_argument("--sets", nargs="+", choices=PAPER_DATASETS, default=PAPER_DATASETS)
    algorithms = [*table1.ALGORITHMS]
    parser.add_argument("--algorithms", nargs="+", type=int, choices=algorithms, default=algorithms)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="0: this process")
    parser.add_argument("--results", type=Path, help="a JSON file; the figures go beside it")

    parser = add_command("ring", ring.compare_mode_coverage)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--losses", nargs="+", default=["non-saturating", "minimax"])
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--components", type=int, default=3, help="AdaGAN's generators")
    parser.add_argument("--results", type=Path, help="write every row to this JSON file")

    add_command("report", report_results)


def report_results(options: argparse.Namespace) -> None:
    """Print the tables of the stored results."""
    formatters = {"table1-*.json": summary.format_summary, "ring.json": ring.format_summary}
    for pattern, format_rows in formatters.items():
        for path in sorted(RESULTS_DIRECTORY.glob(pattern)):
            print(f"## {path.name}\n\n{format_rows(json.loads(path.read_text()))}\n")
