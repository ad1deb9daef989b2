"""The values that settings may take in a search: parsing, enumeration and sampling."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from ganbound.methods.settings import MethodSettings
from ganbound.options import Options, format_suggestion
from ganbound.training.settings import TrainingSettings

SettingValue = bool | int | float | str
Configuration = dict[str, SettingValue]

# The other settings change what is measured, so that estimates could not be compared.
SEARCHABLE_FIELDS = MethodSettings.model_fields | {"seed": TrainingSettings.model_fields["seed"]}
del SEARCHABLE_FIELDS["classes"]
MAX_CONFIGURATION_COUNT = 1000


class ValueRange(Options):
    """A closed interval, which is sampled log-uniformly if `log` is true."""

    low: int | float
    high: int | float
    log: bool


Dimension = list[SettingValue] | ValueRange
SearchSpace = dict[str, Dimension]


def parse_space(table: object) -> SearchSpace:
    """Parse a mapping from setting names to lists and ranges. Raises ValueError if invalid."""
    if not isinstance(table, Mapping):
        raise ValueError(
            f"space={table!r} must be a table of settings, such as {{depth = [1, 2, 4]}}."
        )
    return {name: _parse_dimension(name, table[name]) for name in sorted(table, key=str)}


def parse_configurations(tables: object) -> list[Configuration]:
    """Parse a list of mappings from setting names to values. Raises ValueError if invalid."""
    if not isinstance(tables, list | tuple) or not all(isinstance(t, Mapping) for t in tables):
        raise ValueError(
            f"configurations={tables!r} must be a list of tables, such as [{{depth = 1}}]."
        )
    return [
        {name: _parse_value(name, table[name]) for name in sorted(table, key=str)}
        for table in tables
    ]


def enumerate_grid(space: SearchSpace) -> list[Configuration]:
    """Return the Cartesian product of the dimensions of `space`."""
    columns = [_enumerate_values(name, dimension) for name, dimension in space.items()]
    if (combination_count := math.prod(map(len, columns))) > MAX_CONFIGURATION_COUNT:
        raise ValueError(
            f"space has {combination_count} combinations; select takes at most "
            f"{MAX_CONFIGURATION_COUNT}. Remove values, or use tune."
        )
    return [dict(zip(space, row, strict=True)) for row in product(*columns)]


def iterate_corners(space: SearchSpace) -> Iterator[Configuration]:
    """Yield each combination of extreme values. If all are valid, every sample is valid."""

    def get_extremes(dimension: Dimension) -> Sequence[SettingValue]:
        if isinstance(dimension, ValueRange):
            return dimension.low, dimension.high
        is_categorical = isinstance(dimension[0], str)
        return dimension if is_categorical else sorted({min(dimension), max(dimension)})

    for row in product(*map(get_extremes, space.values())):
        yield dict(zip(space, row, strict=True))


def sample_configurations(
    space: SearchSpace, sample_count: int, rng: random.Random
) -> list[Configuration]:
    """Draw a Latin hypercube, so that even a few samples cover each dimension.

    A resumed search draws its trials again, so the use of `rng` must not change.
    """
    configurations: list[Configuration] = [{} for _ in range(sample_count)]
    for name, dimension in space.items():
        strata = rng.sample(range(sample_count), sample_count)
        for configuration, stratum in zip(configurations, strata, strict=True):
            probability = (stratum + rng.random()) / sample_count
            configuration[name] = _compute_quantile(dimension, probability)
    return configurations


def is_in_space(space: SearchSpace, settings: Mapping[str, Any]) -> bool:
    return all(
        settings[name] is not None and dimension.low <= settings[name] <= dimension.high
        if isinstance(dimension, ValueRange)
        else settings[name] in dimension
        for name, dimension in space.items()
    )


def format_configuration(configuration: Mapping[str, SettingValue]) -> str:
    return ", ".join(f"{name}={value}" for name, value in configuration.items())


def _compute_quantile(dimension: Dimension, probability: float) -> SettingValue:
    """Return the inverse CDF at `probability` in [0, 1). Floats have 3 significant digits."""
    if not isinstance(dimension, ValueRange):
        return dimension[int(probability * len(dimension))]
    is_integer = isinstance(dimension.low, int)
    low, high = dimension.low, dimension.high + is_integer
    value = low * (high / low) ** probability if dimension.log else low + (high - low) * probability
    rounded = int(value) if is_integer else float(f"{value:.3g}")
    return min(max(rounded, dimension.low), dimension.high)


def _enumerate_values(name: str, dimension: Dimension) -> Sequence[SettingValue]:
    if not isinstance(dimension, ValueRange):
        return dimension
    if isinstance(dimension.low, float):
        raise ValueError(
            f"select cannot enumerate the range {name}={dimension.low}..{dimension.high}. "
            "Pass a list of values, or use tune."
        )
    return range(dimension.low, int(dimension.high) + 1)


def _parse_dimension(name: str, spec: object) -> Dimension:
    if isinstance(spec, Mapping):
        return _parse_range(name, spec)
    if isinstance(spec, tuple) and len(spec) == 2:
        raise ValueError(
            f"{name}={spec} may mean a range or two choices. Pass a list for choices, or "
            "a dictionary of low and high for a range."
        )
    choices = spec if isinstance(spec, list | tuple | range) else [spec]
    if not 0 < len(choices) <= MAX_CONFIGURATION_COUNT:
        raise ValueError(
            f"space has {len(choices)} values for {name}; expected 1 to {MAX_CONFIGURATION_COUNT}."
        )
    return list(dict.fromkeys(_parse_value(name, choice) for choice in choices))


def _parse_range(name: str, spec: Mapping[str, Any]) -> ValueRange:
    if {*spec} - {"log"} != {"low", "high"} or not isinstance(spec.get("log", True), bool):
        raise ValueError(
            f"Invalid range {name}={dict(spec)}; expected the keys low and high, and optionally "
            "a Boolean log."
        )
    low, high = (_parse_value(name, spec[key]) for key in ("low", "high"))
    if isinstance(low, str) or isinstance(high, str):
        raise ValueError(f"{name} is not numeric, so it cannot have a range. Pass a list.")
    if low > high:
        raise ValueError(f"The range of {name} is empty: low={low} exceeds high={high}.")
    return ValueRange(low=low, high=high, log=spec.get("log", True) and low > 0)


def _parse_value(name: str, value: object) -> SettingValue:
    if name not in SEARCHABLE_FIELDS:
        raise ValueError(
            f"A search cannot vary {name!r}. {format_suggestion(name, SEARCHABLE_FIELDS)}All "
            "trials must be evaluated identically, so only these settings can vary: "
            f"{', '.join(sorted(SEARCHABLE_FIELDS))}."
        )
    if value is None or callable(value):
        raise ValueError(f"Invalid search value {name}={value!r}; expected a number or a string.")
    field = SEARCHABLE_FIELDS[name]
    field_type: Any = Annotated[field.annotation, field]
    try:
        return TypeAdapter(field_type, config={"allow_inf_nan": False}).validate_python(value)
    except ValidationError as error:
        message = error.errors()[0]["msg"]
        raise ValueError(f"Invalid search value {name}={value!r}: {message}.") from None
