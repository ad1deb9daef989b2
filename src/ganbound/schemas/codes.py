"""The codes that results store. `report/` turns them into text."""

from typing import Literal

Status = Literal["ok", "ambiguous", "no_admissible_candidate", "no_admissible_witness"]
Reason = Literal[
    "only_admissible_candidate",
    "clear_winner",
    "equivalent_ties",
    "unresolved_ties",
    # An admissible witness ties with the best candidate, and is a different mapping.
    "conflicting_witness",
    # A search's best trial was stopped at an early rung.
    "partially_trained",
    # These two are for generators from noise.
    "lowest_frechet_distance",
    "poor_samples",
    "no_admissible_candidate",
    "no_admissible_witness",
]
# What excludes a candidate from the selection, whatever its discrepancy.
Flaw = Literal[
    "not finite",
    "constant",
    "a copy of its input",
    "unrelated to its input",
    "in the wrong direction",
    "incomplete",
    "broken",
]
# What is wrong with a whole output.
Defect = Literal[
    "blank", "checkerboard", "tile seams", "false colour", "swapped channels", "hidden copy"
]
# The last two are the options of `score` that flagged the output.
FlagReason = Literal["defect", "anomaly", "unrelated", "max_error", "flag_fraction"]

STATUS_BY_REASON: dict[Reason, Status] = {
    "only_admissible_candidate": "ok",
    "clear_winner": "ok",
    "equivalent_ties": "ok",
    "lowest_frechet_distance": "ok",
    "unresolved_ties": "ambiguous",
    "conflicting_witness": "ambiguous",
    "partially_trained": "ambiguous",
    "poor_samples": "ambiguous",
    "no_admissible_candidate": "no_admissible_candidate",
    "no_admissible_witness": "no_admissible_witness",
}

# A larger mean mismatch is the flaw "unrelated to its input". Shuffled outputs have about 0.95.
MAX_RELATED_MISMATCH = 0.8
# A lower precision or recall is the reason "poor_samples". Real images have about 0.85.
MIN_SAMPLE_COVERAGE = 0.5
