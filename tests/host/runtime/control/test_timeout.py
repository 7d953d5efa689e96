import pytest

import systolica as sy
from systolica.compiler.cost.dataflows import dataflow
from systolica.runtime.control.timeout import Timeout


@pytest.mark.parametrize("name", ["ws", "os"])
@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (1, 64), (4, 64), (64, 1), (64, 64)])
@pytest.mark.parametrize("c_stride", [0, 1])
@pytest.mark.parametrize("k", [(1, 1, 1), (3, 7, 7), (256, 1, 1)])
def test_a_product_is_allowed_twice_its_predicted_cycles(name, rows, cols, c_stride, k):
    config = sy.Config(dataflow=name, rows=rows, cols=cols, retiming=1)
    command = sy.Matmul(m=(256, 1), n=cols, k=k, c_stride=c_stride, transpose_b=True)
    cost = dataflow(config).product(command)
    assert Timeout(config, sy.MemoryModel()).cycles(command) > 2 * (cost.cycles + cost.clash)
