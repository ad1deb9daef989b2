"""The result of `compare`."""

from typing import Any, ClassVar

from ganbound.images.file_counts import FileCounts
from ganbound.metrics.set_metrics import Defect, SetComparison
from ganbound.schemas.base_result import BaseResult
from ganbound.storage.run_directory import FORMAT

# The key of `CompareResult.features` that is always present.
PIXEL_FEATURES = "pixels"


class CompareResult(BaseResult):
    default_table: ClassVar[str] = "features"

    format: int = FORMAT
    command: str = "compare"
    # A comparison selects nothing.
    status: str = "ok"
    best: None = None
    differ: bool
    faults: list[Defect]
    headline: str
    explanation: str
    notes: list[str]
    discrepancy: float
    # By the name of the feature space.
    features: dict[str, SetComparison]
    settings: dict[str, Any]
    files: dict[str, FileCounts]
    seconds: float
