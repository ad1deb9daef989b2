import pytest

from ganbound.schemas.search_settings import SelectSettings, TuneSettings
from ganbound.search.plan import SearchPlanner


def create_hyperband_plan(pool_size=2, **overrides):
    settings = TuneSettings.from_config(None, overrides)
    planner = SearchPlanner(settings.apply_overrides({}), settings.seed, pool_size)
    return planner.plan_hyperband(settings.space, settings.resource, settings.eta)


def test_plan_hyperband_fills_every_bracket():
    plan = create_hyperband_plan(resource=81)
    assert [len(bracket.trials) for bracket in plan.brackets] == [81, 34, 15, 8, 5]


@pytest.mark.parametrize(
    ("pool_size", "method", "expected_work"),
    [(2, "backgan", 69 / 9 + 2), (0, "backgan", 2 * 69 / 9), (0, "dcgan", 69 / 9)],
)
def test_total_work_counts_promoted_trials_once(pool_size, method, expected_work):
    plan = create_hyperband_plan(pool_size, method=method, space={"seed": [0, 1]})
    assert plan.total_work == pytest.approx(expected_work)


def test_default_space_depends_on_method_and_omits_explicit_settings():
    assert create_hyperband_plan().varied_settings == ["batch_size", "halvings", "lr", "width"]
    assert {trial.method.lr for trial in create_hyperband_plan(lr=0.005).trials} == {0.005}
    trials = create_hyperband_plan(method="distancegan").trials
    assert min(trial.method.batch_size for trial in trials) == 2
    plan = create_hyperband_plan(preset="paper")
    assert (plan.varied_settings, plan.baseline_names) == (["batch_size", "depth", "lr"], set())


def test_plan_selection_combines_grid_and_list_with_distinct_seeds(tmp_path):
    config = tmp_path / "select.toml"
    config.write_text(
        "[space]\nwidth = [8, 16, 8]\ndepth = {low = 1, high = 2}\n"
        "[[configurations]]\nmethod = 'discogan'\n[[configurations]]\nmethod = 'discogan'\n"
    )
    settings = SelectSettings.from_config(config, {})
    planner = SearchPlanner(settings.apply_overrides({}), seed=0, pool_size=2)
    trials = planner.plan_selection(settings.list_configurations()).trials
    assert [trial.name for trial in trials] == [
        *(f"depth-{depth}_width-{width}" for depth in (1, 2) for width in (8, 16)),
        "method-discogan",
        "method-discogan_again-1",
    ]
    assert len({trial.seed for trial in trials}) == len(trials)
