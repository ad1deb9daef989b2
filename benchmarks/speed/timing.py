"""Wall time and peak memory, of functions and of subprocesses."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

# The formats of the fields that `compute_speedup` returns.
SPEEDUP_COLUMNS = {"baseline_seconds": "{:.3g}", "seconds": "{:.3g}", "speedup": "{:.2f}"}

_CPU = torch.device("cpu")
_MATRIX_SIZE = 2048
# A process inherits its parent's peak memory, so a small intermediate process starts the command.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure_seconds(
    function: Callable[[], object], call_count: int = 1, device: torch.device = _CPU
) -> float:
    """Return the mean wall time of a call, including the work that it queues on `device`."""
    synchronize = getattr(torch, device.type).synchronize
    synchronize()
    start_time = time.perf_counter()
    for _ in range(call_count):
        function()
    synchronize()
    return (time.perf_counter() - start_time) / call_count


def measure_medians(timers: Sequence[Callable[[], float]], repeat_count: int) -> list[float]:
    """Return each timer's median result. They alternate, so that system load affects all alike."""
    repeats = [[timer() for timer in timers] for _ in range(repeat_count)]
    return [statistics.median(durations) for durations in zip(*repeats, strict=True)]


def compute_speedup(baseline_seconds: float, seconds: float) -> dict[str, float]:
    speedup = baseline_seconds / seconds
    return {"baseline_seconds": baseline_seconds, "seconds": seconds, "speedup": speedup}


def measure_matmul_rate(device: torch.device) -> float:
    """Return the float32 operations per second of a large matrix product, at the best of five."""
    matrix = torch.randn(_MATRIX_SIZE, _MATRIX_SIZE, device=device)
    seconds = min(measure_seconds(lambda: matrix @ matrix, 3, device) for _ in range(5))
    return 2 * _MATRIX_SIZE**3 / seconds


def measure_command(*arguments: object) -> dict[str, float]:
    """Return the `seconds` and `peak_gb` of `ganbound ARGUMENTS`, start-up included."""
    command = [sys.executable, "-m", "ganbound", *map(str, arguments)]
    start_time = time.perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-c", _LAUNCHER_SCRIPT, *command])
    return {"seconds": time.perf_counter() - start_time, "peak_gb": int(kilobytes) * 1024 / 1e9}


def measure_run_once(run_directory: Path, *arguments: object) -> dict[str, float]:
    """`measure_command` with `--out run_directory`. A finished run's stored cost is reused."""
    if not (cost_path := run_directory.with_suffix(".json")).exists():
        shutil.rmtree(run_directory, ignore_errors=True)  # A resumed run's time is meaningless.
        cost_path.write_text(json.dumps(measure_command(*arguments, "--out", run_directory)))
    return json.loads(cost_path.read_text())


def measure_first_output(*arguments: object) -> float:
    """Return the seconds until `ganbound ARGUMENTS` prints its first line."""
    command = [sys.executable, "-m", "ganbound", *map(str, arguments)]
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        seconds = time.perf_counter() - start_time
        process.kill()
    return seconds
