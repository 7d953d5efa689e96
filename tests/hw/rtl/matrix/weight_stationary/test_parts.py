import itertools

import pytest
from amaranth import Fragment

from systolica_hw.rtl.matrix.weight_stationary.dataflow import WeightStationary
from systolica_hw.spec.config import Config


@pytest.mark.parametrize(
    ("depthwise", "zero_points"), [*itertools.product([False, True], repeat=2)]
)
def test_filters_and_zero_points_elaborate_with_or_without_each_other(depthwise, zero_points):
    config = Config(rows=2, cols=2, depthwise=depthwise, zero_points=zero_points)
    assert Fragment.get(WeightStationary(config), None).subfragments
