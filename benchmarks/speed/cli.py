"""`python -m benchmarks speed COMMAND`. Run it on an idle machine."""

import argparse
import os
from importlib import import_module
from pathlib import Path

from benchmarks.speed.workspace import Workspace
from benchmarks.tables import format_table, write_rows

# By command. Its module and its results file have the same name, with underscores.
DESCRIPTIONS = {
    "reading": "Loading a training set, against a single-threaded Pillow loop.",
    "training-step": "The default method's step, against an eager PyTorch loop.",
    "paper-step": "The paper preset's step, against the matrix-multiply rate.",
    "inference": "translate and score, against their decoding, forward passes and encoding.",
    "streaming": "score on 10,000 stored outputs, against their decoding and encoding.",
    "audit": "A default audit, small and large: against KID, as it grows, and with additions.",
    "metric": "One evaluation of Metric, against KID on the same encoder.",
    "set-distances": "Fréchet distance and KID, against torchmetrics.",
    "commands": "Time and peak memory of every command, as the image count grows.",
    "time-to-accuracy": "The default train, against the paper's DiscoGAN with 10 times the time.",
}


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    for command, description in DESCRIPTIONS.items():
        parser = subparsers.add_parser(command, help=description, description=description)
        parser.set_defaults(handler=_run_command, module_name=command.replace("-", "_"))
        add_option = parser.add_argument
        add_option("--work", type=Path, default=Path("runs/speed"), help="for reusable files")
        add_option("--results", type=Path, help="a directory to write the rows to, as JSON")
        add_option("--device", default="cpu")
        add_option("--encoder", help="ganbound's setting; pixels requires no download")
        add_option("--repeats", type=int, default=3, help="the median time is reported")
        add_option("--scale", type=float, default=1.0, help="multiplies image and step counts")
        if command == "time-to-accuracy":
            add_option("data", type=Path, help="has DATASET/train and DATASET/val, side by side")
            add_option("--datasets", nargs="+", default=["shoes2edges", "maps"])
            add_option("--minutes", type=float, default=3, help="train's time budget")
            add_option("--seed", type=int, default=21)


def _run_command(args: argparse.Namespace) -> None:
    os.environ["GANBOUND_CACHE"] = "off"
    benchmark = import_module(f"benchmarks.speed.{args.module_name}")
    workspace = Workspace(args.work.resolve(), args.device, args.encoder, args.repeats, args.scale)
    options = (args.data, args.datasets, args.minutes, args.seed) if "data" in args else ()
    rows = list(benchmark.run_benchmark(workspace, *options))
    if args.results:
        write_rows(args.results / f"{args.module_name}.json", rows)
    print(format_table(rows, benchmark.COLUMNS))
