"""`ganbound select`: Algorithm 2."""

from functools import partial
from typing import Any

from ganbound.images.sources import Images
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.runs.training_defaults import get_stored_defaults
from ganbound.schemas.search_results import SearchResult
from ganbound.schemas.search_settings import SelectSettings
from ganbound.search.plan import SearchPlanner
from ganbound.workflows.search_run import run_search


def select(
    source: Images,
    target: Images | None = None,
    *,
    out: PathLike,
    config: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> SearchResult:
    """Train several configurations in full, and select the admissible one with the lowest estimate.

    The configurations are every combination of `space`, such as `{"width": [16, 32]}`, and every
    dictionary of settings in `configurations`. By default they are a range of depths. The other
    arguments are those of `train`.
    """
    select_settings = SelectSettings.from_config(config, settings, **get_stored_defaults(out))
    create_plan = partial(
        SearchPlanner.plan_selection, configurations=select_settings.list_configurations()
    )
    return run_search("select", source, target, out, select_settings, create_plan, progress)
