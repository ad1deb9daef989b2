"""`ganbound tune`: unsupervised Hyperband, with Algorithm 4."""

from functools import partial
from typing import Any

from ganbound.images.sources import Images
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.runs.training_defaults import get_stored_defaults
from ganbound.schemas.search_results import SearchResult
from ganbound.schemas.search_settings import TuneSettings
from ganbound.search.plan import SearchPlanner
from ganbound.workflows.search_run import run_search


def tune(
    source: Images,
    target: Images | None = None,
    *,
    out: PathLike,
    config: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> SearchResult:
    """Search for the settings whose translator has the lowest estimate.

    `space` maps each setting to a list of choices, or to a range such as
    `{"low": 1e-4, "high": 1e-2}`. By default it is the paper's: layers, batch size and learning
    rate. The other arguments are those of `train`.
    """
    tune_settings = TuneSettings.from_config(config, settings, **get_stored_defaults(out))
    create_plan = partial(
        SearchPlanner.plan_hyperband,
        space=tune_settings.space,
        resource=tune_settings.resource,
        eta=tune_settings.eta,
    )
    return run_search("tune", source, target, out, tune_settings, create_plan, progress)
