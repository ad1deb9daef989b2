"""The settings of `select` and `tune`: what a search tries, and where its networks train."""

from collections.abc import Iterable
from typing import Any, Literal, Self, override

from pydantic import Field, ValidationError, model_validator

from ganbound.methods.settings import MethodSettings
from ganbound.options import Options, format_validation_error
from ganbound.schemas.run_settings import PAPER_PUSH, RunSettings
from ganbound.schemas.search_space import (
    MAX_CONFIGURATION_COUNT,
    Configuration,
    SearchSpace,
    enumerate_grid,
    format_configuration,
    iterate_corners,
    parse_configurations,
    parse_space,
)


class ExecutorSettings(Options):
    workers: int | None = Field(
        None,
        ge=0,
        le=1024,
        description="Processes that train; 0 trains in this one. By default, suited to the device.",
    )
    # The address does not affect the result, and is not stored.
    ray: str | None = Field(
        None, min_length=1, exclude=True, description="Train on the Ray cluster at this address."
    )


class SpaceSettings(Options):
    space: SearchSpace
    witnesses: Literal["pool", "paper"] = Field(
        "pool", description="A shared pool, or a pushed witness for each trial, as printed."
    )


class SearchSettings(ExecutorSettings, SpaceSettings, RunSettings):
    epochs: int | None = Field(
        None, ge=1, description="Passes over the source images of a trial that trains in full."
    )
    push: float | None = Field(None, ge=0, description="With paper witnesses, λ. By default 1.")

    @property
    def paper_push(self) -> float:
        """λ of each trial's witness, with `witnesses="paper"`."""
        return PAPER_PUSH if self.push is None else self.push

    def iterate_extremes(self) -> Iterable[Configuration]:
        """Return configurations whose validity implies that of every trial."""
        raise NotImplementedError

    @override
    def list_methods(self) -> list[MethodSettings]:
        return [self, *map(self.apply_overrides, self.iterate_extremes())]

    @override
    @classmethod
    def _from_values(cls, values: dict[str, Any]) -> Self:
        """Add an explicit setting to the space if a trial's method would reset it to a default."""
        settings = super()._from_values(values)
        pinned = {
            name: getattr(settings, name)
            for configuration in settings.iterate_extremes()
            for name, value in settings.apply_overrides(configuration)
            if name in values and name not in configuration and value != getattr(settings, name)
        }
        if not pinned:
            return settings
        updates = settings.model_dump(include={"space", "configurations"})
        if updates["space"]:
            updates["space"] = pinned | updates["space"]
        if "configurations" in updates:
            updates["configurations"] = [pinned | entry for entry in updates["configurations"]]
        return super()._from_values(values | updates)

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        if self.push is not None and self.witnesses == "pool":
            raise ValueError(
                f"push={self.push:g} does not apply to a search with witnesses='pool'. "
                "Pass --witnesses paper, or omit --push."
            )
        if self.ray is not None and self.workers == 0:
            raise ValueError(
                f"workers=0 trains in this process, which conflicts with ray={self.ray!r}. "
                "Omit --workers or --ray."
            )
        return self

    def _check_trials(self) -> None:
        for configuration in self.iterate_extremes():
            try:
                self._check_trained_method(method := self.apply_overrides(configuration))
                if (method.from_noise, method.classes) != (self.from_noise, self.classes):
                    raise ValueError(
                        f"It cannot be compared with the search's method={self.method!r}, which "
                        "is evaluated differently. Remove it, or change --method."
                    )
            except ValueError as error:
                cause = (
                    format_validation_error(error) if isinstance(error, ValidationError) else error
                )
                raise ValueError(
                    f"A trial cannot have {format_configuration(configuration)}. {cause}"
                ) from None


class SelectSettings(SearchSettings):
    configurations: list[Configuration]

    def list_configurations(self) -> list[Configuration]:
        """Return one configuration per trial: the grid of `space`, then `configurations`."""
        return (enumerate_grid(self.space) if self.space else []) + self.configurations

    @override
    def iterate_extremes(self) -> Iterable[Configuration]:
        return self.list_configurations()

    @model_validator(mode="before")
    @classmethod
    def _parse_configurations(cls, values: dict[str, Any]) -> dict[str, Any]:
        depths = cls.resolve_preset_spec(values)[1].search_depths
        space = values.get("space", {} if "configurations" in values else {"depth": depths})
        configurations = parse_configurations(values.get("configurations", []))
        return values | {"space": parse_space(space), "configurations": configurations}

    @model_validator(mode="after")
    def _check_configurations(self) -> Self:
        if not 0 < (trial_count := len(self.list_configurations())) <= MAX_CONFIGURATION_COUNT:
            raise ValueError(
                f"space and configurations define {trial_count} trials; expected 1 to "
                f"{MAX_CONFIGURATION_COUNT}."
            )
        self._check_trials()
        return self


class TuneSettings(SearchSettings):
    resource: int = Field(
        ge=2,
        le=1000,
        description="Hyperband's R: the full length over the shortest trial's. By default 3 for "
        "transport, and 9 for a GAN.",
    )
    eta: int = Field(3, ge=2, description="Hyperband's η: one in so many trials is promoted.")

    @override
    def iterate_extremes(self) -> Iterable[Configuration]:
        return iterate_corners(self.space)

    @model_validator(mode="before")
    @classmethod
    def _parse_space(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The default space omits every setting that `values` fixes."""
        preset = cls.resolve_preset_spec(values)[1]
        default_space = {name: x for name, x in preset.search_space.items() if name not in values}
        compares_pairs = values.get("method") == "distancegan" and values.get("distance") != "self"
        if compares_pairs and "batch_size" in default_space:
            default_space["batch_size"] = [size for size in default_space["batch_size"] if size > 1]
        space = parse_space(values.get("space", default_space))
        return {"resource": preset.search_resource} | values | {"space": space}

    @model_validator(mode="after")
    def _check_space(self) -> Self:
        if not self.space:
            raise ValueError("space is empty. Pass values for at least one setting with --space.")
        if self.eta > self.resource:
            raise ValueError(
                f"eta={self.eta} exceeds resource={self.resource}, so no trial would be promoted. "
                "Lower --eta."
            )
        self._check_trials()
        return self
