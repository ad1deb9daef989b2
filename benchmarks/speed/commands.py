"""Time and peak memory of every command, from the CLI and from Python, as the image count grows."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import ganbound
from benchmarks.speed import timing
from benchmarks.speed.workspace import Workspace, format_options

COLUMNS = {
    "command": "`{}`",
    "images": "{}",
    "seconds": "{:.1f}",
    "python_seconds": "{:.1f}",
    "peak_gb": "{:.2f}",
}
# (image count, size). The benchmarks `audit` and `streaming` have more images, and `inference`
# larger ones.
_CASES = (100, 64), (500, 256)
# Times one call in a new process, excluding the interpreter's start-up and the imports.
_CALL_SCRIPT = """
import ganbound, json, sys, time
name, arguments, settings = json.loads(sys.argv[1])
function, start_time = getattr(ganbound, name), time.perf_counter()
function(*arguments, **settings)
print(time.perf_counter() - start_time)
"""


def run_benchmark(workspace: Workspace) -> Iterator[dict]:
    for full_count, size in _CASES:
        yield from _measure_image_commands(workspace, workspace.scale_count(full_count), size)
    yield from _measure_generate(workspace)
    yield _create_row("export", None, **_measure_cost(workspace, "export", workspace.train_run()))
    yield _create_row("--help", None, timing.measure_first_output("--help"))


def _measure_image_commands(workspace: Workspace, image_count: int, size: int) -> Iterator[dict]:
    source, target = workspace.generate_domains(image_count, size)
    truth = workspace.generate_images("truth", image_count, size)
    images = f"{image_count:,} of {size} px"
    # With a time budget, any excess time is overhead.
    budget = {"minutes": 1}
    for command in ("train", "select", "tune") if size == 64 else ("train",):
        settings = workspace.run_settings | budget
        cost = _measure_cost(workspace, command, source, target, **settings)
        yield _create_row(" ".join([command, *format_options(budget)]), images, **cost)
    audit_arguments = "audit", source, target, truth
    cost = _measure_cost(workspace, *audit_arguments, **workspace.run_settings)
    yield _create_row("audit", images, **cost)
    options = format_options(workspace.run_settings | {"out": workspace.clear_path("output")})
    seconds = timing.measure_first_output(*audit_arguments, *options)
    yield _create_row("audit, first line", images, seconds)
    run = workspace.train_run()
    for command, *arguments in (
        ("translate", run, source),
        ("score", run, source),
        ("validate", run, source, truth),
        ("compare", target, truth),
    ):
        cost = _measure_cost(workspace, command, *arguments, device=workspace.device)
        yield _create_row(command, images, **cost)


def _measure_generate(workspace: Workspace) -> Iterator[dict]:
    images = workspace.generate_images("target", workspace.scale_count(100), 64)
    out = workspace.clear_path("run-dcgan")
    run = ganbound.train(images, out=out, method="dcgan", epochs=2, threshold=50).run
    for image_count in map(workspace.scale_count, (100, 10_000)):
        cost = _measure_cost(workspace, "generate", run, count=image_count, device=workspace.device)
        yield _create_row("generate", f"{image_count:,} of 64 px", **cost)


def _measure_cost(workspace: Workspace, command: str, *arguments: Path, **settings: object) -> dict:
    """Run `command` twice: from the command line, and through its Python function."""
    output_directory = workspace.clear_path("output")
    settings["out"] = output_directory / "model.onnx" if command == "export" else output_directory
    cost = timing.measure_command(command, *arguments, *format_options(settings))
    workspace.clear_path("output")
    call_json = json.dumps([command, arguments, settings], default=str)
    stdout = subprocess.check_output([sys.executable, "-c", _CALL_SCRIPT, call_json])
    return cost | {"python_seconds": float(stdout.splitlines()[-1])}


def _create_row(command: str, images: str | None, seconds: float, **cost: float) -> dict:
    """Also log the row, since the whole benchmark takes many minutes."""
    row = dict.fromkeys(COLUMNS) | {"command": command, "images": images, "seconds": seconds} | cost
    print(json.dumps(row), file=sys.stderr)
    return row
