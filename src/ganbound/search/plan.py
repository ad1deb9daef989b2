"""Which networks a search trains, and for how long."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from pathlib import PurePath

from ganbound.methods.settings import MethodSettings
from ganbound.schemas.search_space import (
    Configuration,
    SearchSpace,
    is_in_space,
    sample_configurations,
)
from ganbound.search.hyperband import Rung, compute_brackets
from ganbound.training.trainer import derive_seed
from ganbound.witnesses.trainer_factory import plan_witness_pool

DEFAULT_TRIAL_NAME = "default"

# A trial's name is also the stem of its files.
_MAX_NAME_LENGTH = 150


@dataclass(frozen=True)
class NetworkSpec:
    """A trial or a witness."""

    name: str
    method: MethodSettings
    # A trial trains exactly as the candidate of `train` does with this seed.
    seed: int
    is_witness: bool = False
    invert_tones: bool = False

    @property
    def paper_witness(self) -> "NetworkSpec":
        """The witness that is pushed away from this trial, with `witnesses="paper"`."""
        return NetworkSpec(f"{self.name}-witness", self.method, self.seed, is_witness=True)


@dataclass(frozen=True)
class Bracket:
    trials: list[NetworkSpec]
    rungs: list[Rung]

    @property
    def total_work(self) -> float:
        """In full training lengths. A promoted trial resumes, and is not retrained."""
        return sum(
            rung.trial_count * (rung.fraction - previous.fraction)
            for previous, rung in pairwise([Rung(0, 0.0), *self.rungs])
        )


@dataclass(frozen=True)
class SearchPlan:
    brackets: list[Bracket]
    # The shared witnesses. If there are none, each trial that translates has a paper witness.
    pool: list[NetworkSpec]
    # The names of the settings that differ among the trials.
    varied_settings: list[str]
    # Trials outside the search space: they are trained for comparison, and cannot be selected.
    baseline_names: set[str] = field(default_factory=set)

    @property
    def trials(self) -> list[NetworkSpec]:
        return [trial for bracket in self.brackets for trial in bracket.trials]

    @property
    def witnesses(self) -> list[NetworkSpec]:
        return self.pool or [t.paper_witness for t in self.trials if not t.method.from_noise]

    @property
    def networks(self) -> list[NetworkSpec]:
        return [*self.trials, *self.witnesses]

    @property
    def has_paper_witnesses(self) -> bool:
        return not self.pool and not self.brackets[0].trials[0].method.from_noise

    @property
    def total_work(self) -> float:
        """The training of all networks, in full training lengths."""
        trial_work = sum(bracket.total_work for bracket in self.brackets)
        return trial_work + (trial_work if self.has_paper_witnesses else len(self.pool))

    @property
    def critical_path_length(self) -> float:
        """The sequential work, in full training lengths. A paper witness waits for its trial."""
        return 2.0 if self.has_paper_witnesses else 1.0

    def get_trial(self, name: str) -> NetworkSpec:
        return next(trial for trial in self.trials if trial.name == name)

    def get_configuration(self, trial: NetworkSpec) -> Configuration:
        """Return the varied settings of `trial`, with "" for one that its method lacks."""
        values = trial.method.model_dump() | {"seed": trial.seed}
        return {name: "" if values[name] is None else values[name] for name in self.varied_settings}


@dataclass(frozen=True)
class SearchPlanner:
    """A plan is a function of the settings alone, so a resumed search builds the same one."""

    base_method: MethodSettings
    seed: int
    # 0 for paper witnesses, and for generators from noise.
    pool_size: int

    def plan_selection(self, configurations: Sequence[Configuration]) -> SearchPlan:
        """Algorithm 2: every configuration trains in full."""
        name_counts: Counter[str] = Counter()
        trials: list[NetworkSpec] = []
        for configuration in configurations:
            # A value that is a path contributes only its last part, which has no user name.
            name = "_".join(f"{k}-{PurePath(str(v)).name}" for k, v in configuration.items())
            name = re.sub(r"[^\w.+-]", "-", name or DEFAULT_TRIAL_NAME)[-_MAX_NAME_LENGTH:]
            name_counts[name] += 1
            name += f"_again-{name_counts[name] - 1}" if name_counts[name] > 1 else ""
            is_base = self.base_method.apply_overrides(configuration) == self.base_method
            is_default = is_base and all(trial.method != self.base_method for trial in trials)
            trials.append(self._create_trial(name, configuration, is_default))
        varied_settings = sorted({name for entry in configurations for name in entry})
        bracket = Bracket(trials, [Rung(len(trials), 1.0)])
        return SearchPlan([bracket], self._create_pool(), varied_settings)

    def plan_hyperband(self, space: SearchSpace, resource: int, eta: int) -> SearchPlan:
        """The default settings always train in full: as a baseline if they lie outside `space`."""
        rng, trial_numbers = random.Random(self.seed), count(1)
        default_trial = self._create_trial(DEFAULT_TRIAL_NAME, {}, is_default=True)
        contains_default = is_in_space(space, self.base_method.model_dump() | {"seed": self.seed})
        brackets = []
        for rungs in compute_brackets(resource, eta):
            trials = [default_trial] if contains_default and len(rungs) == 1 else []
            samples = sample_configurations(space, rungs[0].trial_count - len(trials), rng)
            trials += [self._create_trial(f"trial-{next(trial_numbers):03d}", s) for s in samples]
            brackets.append(Bracket(trials, rungs))
        if contains_default:
            return SearchPlan(brackets, self._create_pool(), list(space))
        brackets.append(Bracket([default_trial], [Rung(1, 1.0)]))
        return SearchPlan(brackets, self._create_pool(), list(space), {DEFAULT_TRIAL_NAME})

    def _create_trial(
        self, name: str, configuration: Configuration, is_default: bool = False
    ) -> NetworkSpec:
        # Trials are each other's references in a ranking, so their seeds must be independent.
        seed = self.seed if is_default else derive_seed(self.seed, name)
        method = self.base_method.apply_overrides(configuration)
        return NetworkSpec(name, method, int(configuration.get("seed", seed)))

    def _create_pool(self) -> list[NetworkSpec]:
        return [
            NetworkSpec(name, self.base_method, self.seed, is_witness=True, invert_tones=invert)
            for name, invert in plan_witness_pool(self.pool_size).items()
        ]
