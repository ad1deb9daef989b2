"""The claims of a run that true pairs refute."""

from collections.abc import Mapping, Sequence

import numpy as np

from ganbound.metrics.agreement import FloatArray, compute_percentile_interval, compute_regret
from ganbound.schemas.results import Result
from ganbound.schemas.validation_results import Agreement
from ganbound.validation.agreement import resample_groups

_MAX_ACCEPTABLE_REGRET = 0.15


def find_contradictions(
    run_result: Result,
    candidate_name: str,
    errors: Mapping[str, FloatArray],
    constant_errors: FloatArray | None,
    groups: Sequence[str],
    agreement: Sequence[Agreement] = (),
) -> list[str] | None:
    """Return a sentence for each contradiction that holds throughout its 95% interval.

    Args:
        run_result: The result of the validated run.
        candidate_name: The validated candidate.
        errors: By candidate name, the true errors (N,).
        constant_errors: The true errors (N,) of the best constant image.
        groups: A label for each of the N images.
        agreement: Rows over candidates. The regret of each is tested, like that of the run.

    Returns:
        None if there are too few pairs for an interval.
    """
    # With too few groups, resampling single images still shows what failed on these pairs.
    image_labels = [str(index) for index in range(len(groups))]
    if not (resamples := [*resample_groups(groups)] or [*resample_groups(image_labels)]):
        return None

    def is_significantly_positive(differences: FloatArray) -> bool:
        means = [differences[indices].mean() for indices in resamples]
        return compute_percentile_interval(means)[0] > 0

    contradictions = []
    own_errors, bound = errors[candidate_name], run_result.candidate(candidate_name).bound
    if bound is not None and is_significantly_positive(own_errors - bound):
        contradictions.append(f"The true error of {candidate_name} is above its bound.")
    if constant_errors is not None and is_significantly_positive(own_errors - constant_errors):
        contradictions.append(f"A constant image has a lower true error than {candidate_name}.")
    for preferred, names in _get_alternatives(run_result, [*errors], agreement).items():
        image_errors, index = np.array([errors[name] for name in names]), names.index(preferred)
        # As in the agreement table, each resample has its own best candidate.
        regrets = [
            float(compute_regret(image_errors[:, rows].mean(1), index)) for rows in resamples
        ]
        if compute_percentile_interval(regrets)[0] > _MAX_ACCEPTABLE_REGRET:
            best = names[image_errors.mean(1).argmin()]
            role = "selected" if preferred == run_result.best else "higher-ranked"
            contradictions.append(
                f"{best} is better than the {role} candidate, {preferred}: its true error is "
                f"{errors[best].mean():#.3g} against {errors[preferred].mean():#.3g}."
            )
    return contradictions


def _get_alternatives(
    run_result: Result, names: list[str], agreement: Sequence[Agreement]
) -> dict[str, list[str]]:
    """Map each of `names` that the run prefers to its alternatives, including itself."""
    alternatives = {}
    if (selected := run_result.best) is not None and selected in names:
        alternatives[selected] = [n for n in names if run_result.candidate(n).flaw != "constant"]
    for row in agreement:
        if row.regret.value is not None:
            preferred = min(row.members, key=lambda name: run_result.candidate(name).rank or np.inf)
            alternatives[preferred] = [
                *dict.fromkeys(alternatives.get(preferred, []) + row.members)
            ]
    return alternatives
