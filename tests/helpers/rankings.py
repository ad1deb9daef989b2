"""Label-free rankings, built without images."""

import torch

from ganbound.estimate.ranking import Eligibility, Ranking

# By role: is_valid, is_admissible, is_selectable, is_witness.
ELIGIBILITY_BY_ROLE = {
    "admissible": (True, True, True, False),
    "inadmissible": (True, False, True, False),
    "flawed": (False, False, True, False),
    "unselectable": (True, True, False, False),
    "witness": (True, True, False, True),
    "inadmissible witness": (True, False, False, True),
    "pushed witness": (False, True, False, False),
}


def create_eligibility(roles):
    return Eligibility(*torch.tensor([ELIGIBILITY_BY_ROLE[role] for role in roles]).T)


def create_ranking(estimates, distances):
    """`distances` is a matrix, or one value for all pairs. All mappings fit equally well."""
    estimates = torch.as_tensor(estimates)
    ones = torch.ones_like(estimates)
    return Ranking(
        scores={},
        combined_scores=estimates.log(),
        votes=ones,
        log_fits=0 * ones,
        consensus_weights=ones / len(ones),
        estimates=estimates,
        lower_limits=estimates / 2,
        upper_limits=estimates * 2,
        bounds=estimates * 3,
        pairwise_distances=distances * (1 - torch.eye(len(ones))),
        has_pattern=ones < 0,
    )
