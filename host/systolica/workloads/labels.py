"""The names of a classifier's classes, and the best few for its output."""

import math
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.support.files import read_file
from systolica_hw.support.names import printable

from ..ir import Tensor

__all__ = ["Guess", "Labels"]

_SHOWN = 5
_NUMBERED = re.compile(r"(\d{1,9})[\s:,;]+(.+)")


class Guess(NamedTuple):
    """One class, and the real number that the model gave it."""

    number: int
    """Its index in the output."""
    label: str
    score: float


class Labels:
    """A file with a class on each line, for the first output that has as many.

    A leading background class may be in the file and not in the model, or the other way round.
    """

    def __init__(self, path: Path, outputs: Sequence[Tensor]) -> None:
        lines = _read(path)
        counts = [_classes(tensor) for tensor in outputs]
        filled = list(filter(None, lines))
        # An empty line among the others is a class without a name, where the count says so.
        for extra, names in product((0, 1, -1), (lines, filled)):
            if len(names) - extra in counts:
                self.position = counts.index(len(names) - extra)
                """That of their output."""
                self._tensor = outputs[self.position]
                self._names = names[extra:] if extra >= 0 else ["background", *names]
                return
        shapes = ", ".join(str(tensor.shape) for tensor in outputs)
        raise InputError(
            f"{path} has {len(filled):,} labels, and no output has as many classes: {shapes}"
        )

    def top(self, output: NDArray[Any]) -> list[list[Guess]]:
        """For each input of the batch, its best classes in order."""
        rows = self._tensor.dequantise(output).reshape(-1, len(self._names))
        return [
            [
                Guess(n, self._names[n], row[n].item())
                for n in np.argsort(-row, stable=True)[:_SHOWN].tolist()
            ]
            for row in rows
        ]


def _classes(tensor: Tensor) -> int | None:
    """The length of its one long axis after the batch."""
    sizes = tensor.shape[1:] or tensor.shape
    return math.prod(sizes) if max(sizes, default=0) == math.prod(sizes) else None


def _read(path: Path) -> list[str]:
    try:
        text = read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as that") from None
    lines = [line.strip() for line in text.strip().splitlines()]
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    # Numbers that count the lines are no part of the names.
    if numbered and len(numbered) == sum(map(bool, lines)):
        first = int(numbered[0][1])
        if [int(match[1]) for match in numbered] == list(range(first, first + len(numbered))):
            lines = [match[2] for match in numbered]
    return [printable(line) for line in lines]
