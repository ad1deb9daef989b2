"""Build the results that reports are made from, without running a command."""

from pathlib import Path

import numpy as np
import torch

from ganbound.evaluation.image_scoring import ScoredImage
from ganbound.schemas.results import TrainResult
from ganbound.schemas.rows import CandidateResult, ImageResult
from ganbound.schemas.run_settings import TrainSettings


def create_candidate(name, **fields):
    defaults = {"discrepancy": 0.2, "admissible": True, "flaw": None, "estimate": 0.1, "bound": 0.2}
    return CandidateResult(name=name, **(defaults | {"mismatch": 0.1} | fields))


def create_image_result(name, **fields):
    defaults = {"estimate": 0.1, "bound": 0.2, "mismatch": 0.1, "distance": 0.1}
    return ImageResult(candidate="model", image=name, **(defaults | fields))


def create_scored_image(result, pixels=None, reference_names=()):
    """`pixels` (H, W, C; 0..1) serve as the input, the output and every reference's output."""
    pixels = np.full((8, 8, 3), 0.5, np.float32) if pixels is None else pixels
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    references = dict.fromkeys(reference_names, tensor)
    return ScoredImage(result, pixels, pixels, tensor, tensor, references, tensor[0], [])


def create_run_result(candidates, result_type=TrainResult, **fields):
    """Return a result with status "ok", whose best candidate is the one of rank 1."""
    [best] = [candidate for candidate in candidates if candidate.rank == 1]
    defaults = {
        "status": "ok",
        "best": best.name,
        "scored": best.name,
        "estimate": best.estimate,
        "bound": best.bound,
        "explanation": "",
        "advice": "",
        "seconds": 1,
        "settings": TrainSettings(encoder="pixels").model_dump(),
        "files": {},
        "witnesses": [],
        "images": [],
        "trust": 0,
        "run": Path("run"),
        "stopped_early": False,
    }
    return result_type(candidates=candidates, **(defaults | fields))
