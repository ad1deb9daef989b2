"""How a run turns an image's error terms into its estimate."""

from pydantic import BaseModel

from ganbound.schemas.rows import FiniteFloat


class ImageScale(BaseModel):
    """A run's one conversion from an image's error terms to its estimate and bound."""

    term_weights: dict[str, float] = {"nearest_patch": 0.8, "linear_filter": 0.2}
    # By candidate name: those whose outputs count, for the inputs that they were compared on.
    peer_weights: dict[str, float] = {}
    # They make the top candidate's images average to its estimate, without and with the peers.
    estimate_factor: float = 1.0
    peer_factor: float | None = None
    # By the name of the nearer reference, the largest distance that its own error accounts for.
    distance_limits: dict[str, float] = {}
    # A bound over its estimate. None if the run has no bound.
    bound_factor: FiniteFloat = None
