import pytest

from ganbound.methods.registry import build_method
from ganbound.methods.settings import MethodSettings


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_unit_generators_tie_some_but_not_all_parameters(preset, domains):
    method = build_method(MethodSettings(method="unit", preset=preset, width=4), domains)
    forward_parameters, reverse_parameters = (set(g.parameters()) for g in method.generators)
    assert set() < forward_parameters & reverse_parameters < forward_parameters
