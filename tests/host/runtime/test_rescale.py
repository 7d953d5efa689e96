import pytest

import systolica as sy


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"multiplier": -1}, "multiplier = -1 is not allowed: it must be 0 to 2147483647"),
        ({"multiplier": [1, 2**31]}, r"multiplier\[1\] = 2147483648 is not allowed"),
        ({"multiplier": 0.5}, "multiplier must hold integers, not float64"),
        ({"shift": 1}, "shift = 1 is not allowed: it must be 2 to 62"),
        ({"shift": 63}, "shift = 63"),
        ({"zero_point": 128}, "zero_point = 128 .* from -128 to 127"),
        ({"zero_point": 1.0}, "zero_point = 1.0"),
        ({"clamp": (0, 255)}, r"clamp\[1\] = 255 does not fit int8"),
        ({"clamp": (5, 4)}, r"clamp = \(5, 4\) .* \(lowest, highest\)"),
        ({"clamp": 5}, "clamp = 5"),
        ({"double_round": "no"}, "double_round = 'no'"),
    ],
)
def test_a_wrong_parameter_is_named(keys, message):
    with pytest.raises(sy.InputError, match=message):
        sy.Rescale(**{"multiplier": 1, "shift": 2} | keys)
