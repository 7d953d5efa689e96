import pytest

import systolica as sy
from systolica.workloads import GemmLayer, Workload

NAMES = ["conv1", "Conv2_a", "conv2_b", "fc[0]", "2", "a, b", "conv1"]
LIST = Workload(
    "a.csv", {n: GemmLayer.random(name, 1, 1, 1) for n, name in enumerate(NAMES, 1)}, listed=True
)


@pytest.mark.parametrize(
    ("choices", "numbers"),
    [
        ([], [1, 2, 3, 4, 5, 6, 7]),
        (["conv1"], [1, 7]),
        (["CONV2_?"], [2, 3]),
        (["fc[0]"], [4]),
        (["a, b"], [6]),
        (["3"], [3]),
        (["2"], [5]),
        (["2-2"], [2]),
        (["6-"], [6, 7]),
        (["6-99"], [6, 7]),
        (["4, *_b,", "3-4", "1"], [1, 3, 4]),
    ],
)
def test_layers_are_picked_once_and_keep_their_order_and_numbers(choices, numbers):
    assert list(LIST.select(*choices).layers.items()) == [(n, LIST.layers[n]) for n in numbers]


@pytest.mark.parametrize("choice", ["conv", "0", "8", "4-3", "", ",", "1,pool*"])
def test_a_choice_that_picks_nothing_is_refused(choice):
    with pytest.raises(sy.InputError, match=r"picks no layer of a\.csv.* 1 to 7 .* conv1, Conv2_a"):
        LIST.select("1", choice)
