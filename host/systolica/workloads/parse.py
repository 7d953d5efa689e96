"""From the words that name a workload to its layers."""

import re
from pathlib import Path

from systolica_hw.spec.errors import InputError

from .gemm import Gemm, RandomOperand
from .layer import Layer
from .npy import NpyFile

__all__ = ["parse_workload"]

_TIMES = r"\s*[xX×*]\s*"
_LIKE_A_SHAPE = r"[-+\d\sxX×*.,]*\d[-+\d\sxX×*.,]*"

_MAX_DIGITS = 15
"""Beyond any memory, yet a side that NumPy accepts for an empty array."""


def parse_workload(*words: str) -> list[Layer]:
    """The layers of `MxNxK`, where A is M×K and B is K×N, or of two `.npy` files.

    A shape may use `X`, `×`, `*` or spaces for `x`, and be split over several words. No data is
    made or read yet.
    """
    text = " ".join(words).strip()
    if re.fullmatch(_LIKE_A_SHAPE, text):
        return [_random_gemm(text)]
    if len(words) == 2:
        a, b = (NpyFile(Path(word)) for word in words)
        return [Gemm(f"{a.path} @ {b.path}", a, b)]
    raise InputError(f"{text!r} is not a workload: give MxNxK, such as 64x64x64, or A.npy B.npy")


def _random_gemm(text: str) -> Gemm:
    # One kind of separator, so that "1 024x64" is not taken for three numbers.
    sides = re.split(_TIMES if re.search(_TIMES, text) else r"\s+", text)
    if len(sides) != 3 or not all(side.isdecimal() for side in sides):
        raise InputError(
            f"{text!r} is not a shape: give three whole numbers as MxNxK, like 64x8x32"
        )
    if max(map(len, sides)) > _MAX_DIGITS:
        raise InputError(f"{text!r} is too large for any device's main memory")
    m, n, k = map(int, sides)
    return Gemm(f"{m}x{n}x{k}", RandomOperand((m, k)), RandomOperand((k, n)))
