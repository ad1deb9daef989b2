"""Fits the weights of the anomaly score to planted faults. No true output takes part."""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.accuracy.fault_sets import MIN_COUNTED_SIZE, FaultSet, iterate_fault_sets
from benchmarks.accuracy.local_faults import Fault
from benchmarks.accuracy.metrics import compute_auroc
from benchmarks.tables import format_table, write_rows
from ganbound.estimate.anomalies.evidence import iterate_scales
from ganbound.estimate.config import ANOMALY_WEIGHTS

# Cells kept per image, in each of several orders. An image's maximum is nearly always among them.
_CELL_COUNT = 24
# The fraction of faults that may be invisible. It keeps those from dominating the fit.
_INVISIBLE_FRACTION = 0.1
_WEIGHT_DECAY = 2e-4
# Of the loss that gives scores one zero for all tasks, beside the loss on their order.
_CALIBRATION_WEIGHT = 0.25


class CellSet(NamedTuple):
    """One model's evidence, as (images, cells, names)."""

    task: str
    unmodified: Tensor
    # All kept cells of the faulty images, and then only those within the fault.
    faulty: Tensor
    within_fault: Tensor


def fit_weights(options: argparse.Namespace) -> None:
    """Fit the anomaly score's weights, and report the AUROC with each task left out.

    The candidate cells are chosen by the current weights, so repeat it after a large change.
    """
    sets, names = [], []
    for fault_set in iterate_fault_sets(options.collections, options.tasks, options.seed):
        cell_set, names = _collect_cells(fault_set)
        sets.append(cell_set)
    tasks, columns = [*dict.fromkeys(each.task for each in sets)], [*range(len(names))]
    weights = _fit_linear_model(sets, columns)
    rows = []
    for task in tasks:
        held_out = _fit_linear_model([s for s in sets if s.task != task], columns, weights)
        own_sets = [each for each in sets if each.task == task]
        rows.append({"variant": f"{task} left out", "auroc": _compute_auroc(own_sets, held_out)})
    rows.append({"variant": "mean of those", "auroc": np.mean([row["auroc"] for row in rows])})
    rows.append({"variant": "all tasks", "auroc": _compute_auroc(sets, weights)})
    for column, name in enumerate(names):
        ablated = _fit_linear_model(sets, [c for c in columns if c != column], weights)
        rows.append({"variant": f"without {name}", "auroc": _compute_auroc(sets, ablated)})
    if options.results:
        write_rows(options.results, rows)
    print(format_table(rows, {"variant": "{}", "auroc": "{:.4f}"}))
    print({n: round(w, 2) for n, w in zip([*names, "bias"], weights.tolist(), strict=True)})


def _collect_cells(fault_set: FaultSet) -> tuple[CellSet, list[str]]:
    names: list[str] = []

    def select_cells(index: int, output: np.ndarray, fault: Fault | None) -> list[np.ndarray]:
        """Return the strongest cells of the image and, with `fault`, those within it."""
        tables, masks = [], []
        for stride, contrast, evidence in iterate_scales(fault_set.inputs[index], output):
            names[:], (rows, columns) = evidence, stride * np.indices(contrast.shape[1:])
            tables.append(np.stack([*evidence.values()]).reshape(len(names), -1))
            if fault:
                is_near = np.hypot(columns - fault.x, rows - fault.y) <= fault.size / 2 + 1
                masks.append((is_near & (stride <= fault.size / 2)).ravel())
        table = np.concatenate(tables, 1, dtype=np.float32).T
        subsets = [table, table[np.concatenate(masks)]] if fault else [table]
        return [_select_strongest(subset, names) for subset in subsets]

    unmodified = [select_cells(i, output, None)[0] for i, output in enumerate(fault_set.outputs)]
    planted = [select_cells(*p) for p in fault_set.planted if p.fault.size >= MIN_COUNTED_SIZE]
    arrays = unmodified, *zip(*planted, strict=True)
    return CellSet(fault_set.task, *(torch.from_numpy(np.stack(a)) for a in arrays)), names


def _select_strongest(table: np.ndarray, names: list[str]) -> np.ndarray:
    scores = table @ np.array([ANOMALY_WEIGHTS.get(name, 0) for name in names])
    orders = scores, scores + table[:, names.index("residual_contrast")]
    return table[np.concatenate([np.resize(np.argsort(-x), _CELL_COUNT) for x in orders])]


def _fit_linear_model(
    sets: Sequence[CellSet], columns: list[int], initial: Tensor | None = None
) -> Tensor:
    """Return a weight for each name, 0 outside `columns`, followed by the bias."""
    unmodified = torch.cat([each.unmodified for each in sets])
    faulty = torch.cat([each.within_fault[:, ::2] for each in sets])
    mean, deviation = faulty.mean((0, 1)), faulty.std((0, 1)) + 0.1
    unmodified, faulty = (((x - mean) / deviation)[..., columns] for x in (unmodified, faulty))
    # Only outputs of one model are compared with each other.
    is_pair = torch.block_diag(*(torch.ones(len(s.faulty), len(s.unmodified)) for s in sets))
    faulty_rows, unmodified_rows = is_pair.nonzero().T
    start = torch.zeros(len(mean) + 1) if initial is None else initial
    weights = (start[:-1] * deviation)[columns].requires_grad_()
    bias = (start[-1] + start[:-1] @ mean).requires_grad_()
    optimizer = torch.optim.LBFGS([weights, bias], max_iter=40, line_search_fn="strong_wolfe")

    def compute_miss_loss(logits: Tensor) -> Tensor:
        return -(_INVISIBLE_FRACTION + (1 - _INVISIBLE_FRACTION) * logits.sigmoid()).log().mean()

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        positives, negatives = ((x @ weights + bias).amax(1) for x in (faulty, unmodified))
        loss = compute_miss_loss(positives[faulty_rows] - negatives[unmodified_rows])
        calibration = compute_miss_loss(positives) + functional.softplus(negatives).mean()
        loss = loss + _CALIBRATION_WEIGHT * calibration + _WEIGHT_DECAY * weights @ weights
        loss.backward()
        return loss.detach()

    optimizer.step(compute_loss)
    fitted = torch.zeros(len(mean))
    fitted[columns] = weights.detach() / deviation[columns]
    return torch.cat([fitted, (bias.detach() - fitted @ mean)[None]])


def _compute_auroc(sets: Sequence[CellSet], weights: Tensor) -> float:
    aurocs = []
    for each in sets:
        scores = (torch.cat([each.faulty, each.unmodified]) @ weights[:-1]).amax(1).numpy()
        aurocs.append(compute_auroc(scores, np.arange(len(scores)) < len(each.faulty)))
    return float(np.mean(aurocs))
