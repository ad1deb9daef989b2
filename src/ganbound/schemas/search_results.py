"""The result of `select` and `tune`."""

from typing import Self

from pydantic import BaseModel, field_serializer, model_validator

from ganbound.schemas.results import RunResult
from ganbound.schemas.rows import FiniteFloat
from ganbound.schemas.search_space import Configuration
from ganbound.storage.relative_paths import (
    convert_features_path,
    locate_model_directory,
    to_stored_text,
)


class RungResult(BaseModel):
    """A trial's evaluation at the end of a rung, against the other trials of that rung."""

    # The fraction of the full training length at which the rung ends.
    share: float
    steps: int
    estimate: FiniteFloat
    discrepancy: FiniteFloat
    frechet_distance: FiniteFloat = None
    admissible: bool
    losses: dict[str, FiniteFloat]
    promoted: bool


class TrialResult(BaseModel):
    name: str
    # Only those that the search varies.
    settings: Configuration
    seed: int
    # Starts at 1.
    bracket: int
    # The fraction of the full training length that it completed.
    share: float
    steps: int
    seconds: float
    parameters: int | None
    # These four are from the final ranking of all trials.
    estimate: FiniteFloat
    discrepancy: FiniteFloat
    frechet_distance: FiniteFloat = None
    usable: bool
    rungs: list[RungResult]


class SearchResult(RunResult):
    trials: list[TrialResult]
    # The settings with which `train` reproduces the best trial.
    best_settings: Configuration | None
    # The usable, fully trained trial with the fewest parameters.
    simplest: str | None
    # The sum over all trials and witnesses, without evaluation.
    training_seconds: float

    @model_validator(mode="after")
    def _resolve_best_settings(self) -> Self:
        """In memory, a path in `best_settings` is absolute, so that `train` accepts it."""
        if self.best_settings is not None:
            settings = convert_features_path(self.best_settings, locate_model_directory, self.run)
            self.best_settings = settings
        return self

    @field_serializer("best_settings", when_used="json-unless-none")
    def _relativize_best_settings(self, settings: Configuration) -> Configuration:
        return convert_features_path(settings, to_stored_text, self.run)

    def trial(self, name: str) -> TrialResult:
        return {trial.name: trial for trial in self.trials}[name]
