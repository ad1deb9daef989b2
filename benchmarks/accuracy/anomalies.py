"""How well the anomaly score and its baselines find faults planted in real models' outputs."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Mapping

import cv2
import numpy as np

from benchmarks.accuracy.fault_sets import (
    MIN_COUNTED_SIZE,
    FaultSet,
    iterate_fault_sets,
    load_outputs,
)
from benchmarks.accuracy.local_faults import Fault
from benchmarks.accuracy.metrics import compute_auroc
from benchmarks.tables import Row, format_table, write_rows
from ganbound.estimate.anomalies.detection import Anomaly, find_anomaly
from ganbound.estimate.anomalies.threshold import fit_anomaly_threshold
from ganbound.estimate.planes import blur_planes

# From an image's index and output (C, H, W) to its evidence at each pixel.
type MapFunction = Callable[[int, np.ndarray], np.ndarray]

# Each baseline is reported with the best of these for the task, in pixels.
_BASELINE_SIGMAS = 2, 4, 8


def measure_anomalies(options: argparse.Namespace) -> None:
    """Plant local faults, and report the AUROC, the boxes' hits and the false alarms.

    A false alarm is counted under a threshold that was fitted to the model's other outputs.
    """
    rows_by_task, rows_by_fault = defaultdict(list), defaultdict(list)
    for fault_set in iterate_fault_sets(options.collections, options.tasks, options.seed, 3):
        row, fault_rows = _measure_fault_set(fault_set)
        rows_by_task[fault_set.task].append(row)
        for label, fault_row in fault_rows:
            rows_by_fault[label].append(fault_row)
    tables = [
        [{"group": label} | _average_rows(rows) for label, rows in groups.items()]
        for groups in (rows_by_task, rows_by_fault)
    ]
    for rows in tables:
        print(format_table(rows, dict.fromkeys(rows[0], "{:.3f}") | {"group": "{}"}), "\n")
    if options.results:
        write_rows(options.results, [row for rows in tables for row in rows])


def _measure_fault_set(fault_set: FaultSet) -> tuple[Row, list[tuple[str, Row]]]:
    inputs, faults = fault_set.inputs, [planted.fault for planted in fault_set.planted]
    unmodified = np.array([a.score for a in map(find_anomaly, inputs, fault_set.outputs)])
    anomalies = [find_anomaly(inputs[index], output) for index, output, _ in fault_set.planted]
    scores = np.array([anomaly.score for anomaly in anomalies])
    is_counted = np.array([fault.size >= MIN_COUNTED_SIZE for fault in faults])
    is_detected = scores > fit_anomaly_threshold(unmodified)
    is_hit = np.array([*map(_is_hit, anomalies, faults)])

    def summarize_faults(mask: np.ndarray) -> Row:
        return {
            "auroc": _compute_auroc(scores[mask], unmodified),
            "detected": is_detected[mask].mean(),
            "hits": is_hit[mask & is_detected].mean() if is_detected[mask].any() else np.nan,
        }

    alarms = [x > fit_anomaly_threshold(np.delete(unmodified, i)) for i, x in enumerate(unmodified)]
    row = summarize_faults(is_counted) | {"false_alarms": np.mean(alarms)}
    for name, compute_map in _create_baselines(fault_set).items():
        row[name] = _measure_baseline(fault_set, compute_map)
    fault_rows = []
    for field in ("size", "contrast", "kind"):
        values = np.array([getattr(fault, field) for fault in faults])
        for value in np.unique(values):
            mask = (values == value) & (is_counted | (field == "size"))
            fault_rows.append((f"{field} {value}", summarize_faults(mask)))
    return row, fault_rows


def _is_hit(anomaly: Anomaly, fault: Fault) -> bool:
    """The box must overlap the fault, and have its peak within a few pixels of it."""
    left, top, right, bottom = anomaly.box
    nearest = np.clip(fault.x, left, right - 1), np.clip(fault.y, top, bottom - 1)
    box_distance, peak_distance = (
        np.hypot(x - fault.x, y - fault.y) for x, y in (nearest, (anomaly.x, anomaly.y))
    )
    return box_distance <= fault.size / 2 and peak_distance <= fault.size / 2 + 4


def _create_baselines(fault_set: FaultSet) -> Mapping[str, MapFunction]:
    source, inputs = fault_set.candidate_list, fault_set.inputs
    others = np.stack(
        [load_outputs(source, d) for d in source.directories if d != fault_set.directory]
    )
    truth = load_outputs(source, source.task_directory / "truth")
    median = source.targets.median(0).values.numpy()
    return {
        "ensemble_variance": lambda i, output: np.concatenate([others[:, i], [output]]).var(0),
        "input_difference": lambda i, output: np.abs(output - inputs[i]),
        "median_distance": lambda _, output: np.abs(output - median),
        "true_error": lambda i, output: np.abs(output - truth[i]),
    }


def _measure_baseline(fault_set: FaultSet, compute_map: MapFunction) -> float:
    """Return the best AUROC of the map's peak, as it is or above its own surround."""

    def compute_peaks(index: int, output: np.ndarray) -> list[float]:
        values = compute_map(index, output).mean(0, dtype=np.float32)
        centres = {sigma: blur_planes(values, sigma) for sigma in _BASELINE_SIGMAS}
        surrounds = (cv2.blur(values, (8 * sigma + 1,) * 2) for sigma in centres)
        contrasts = (np.abs(x - y) for x, y in zip(centres.values(), surrounds, strict=True))
        return [each.max() for each in (*centres.values(), *contrasts)]

    unmodified = np.array([compute_peaks(*pair) for pair in enumerate(fault_set.outputs)])
    planted = np.array(
        [compute_peaks(i, x) for i, x, fault in fault_set.planted if fault.size >= MIN_COUNTED_SIZE]
    )
    return max(map(_compute_auroc, planted.T, unmodified.T))


def _compute_auroc(faulty: np.ndarray, unmodified: np.ndarray) -> float:
    scores = np.concatenate([faulty, unmodified])
    return compute_auroc(scores, np.arange(len(scores)) < len(faulty))


def _average_rows(rows: list[Row]) -> Row:
    """A value is missing, not 0, where no fault was detected."""
    columns = {key: [row[key] for row in rows if not np.isnan(row[key])] for key in rows[0]}
    return {key: float(np.mean(values)) if values else None for key, values in columns.items()}
