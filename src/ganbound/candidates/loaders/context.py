"""The state that loading a candidate requires."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from ganbound.candidates.preprocessor import Preprocessor


@dataclass(frozen=True)
class LoadContext:
    # Of the run that evaluates the candidates.
    preprocessor: Preprocessor
    device: torch.device
    # The in-memory candidates, by name.
    objects: Mapping[str, Any] = field(default_factory=dict)
