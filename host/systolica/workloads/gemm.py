"""A matrix product as a layer, of random operands or of operands in files."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.errors import InputError
from systolica_sim.memory_model import MemoryModel

from ..device import Device, check_matmul
from ..operators.matmul.shapes import Shapes
from .layer import Outcome
from .npy import NpyFile
from .reference import reference_matmul

__all__ = ["Gemm", "RandomOperand"]


@dataclass(frozen=True)
class RandomOperand:
    """An operand that is drawn evenly from all of int8 when its layer runs."""

    shape: tuple[int, ...]


@dataclass(frozen=True)
class Gemm:
    """The `Layer` for `a @ b`, with NumPy's rules for batches and vectors."""

    name: str
    a: RandomOperand | NpyFile
    b: RandomOperand | NpyFile

    def check(self, config: Config, memory: MemoryModel) -> None:
        try:
            check_matmul(self.a.shape, self.b.shape, config, memory)
        except InputError as error:
            raise type(error)(f"{self.name}: {error}") from None
        for operand in self.a, self.b:
            if isinstance(operand, NpyFile):
                operand.read()

    def limit(self, config: Config) -> int:
        shapes = Shapes.of(self.a.shape, self.b.shape)
        if not shapes.macs:
            return 0
        products, m, n = shapes.c
        tiles = -(-shapes.k // config.rows) * -(-n // config.cols)
        return max(
            products * m * tiles,
            _beats(config, shapes.a, 1) + _beats(config, shapes.b, 1),
            _beats(config, shapes.c, SUM_BYTES),
        )

    def run(self, device: Device, random: np.random.Generator) -> Outcome:
        a, b = _values(self.a, random), _values(self.b, random)
        return Outcome(np.asarray(device.matmul(a, b)), *reference_matmul(a, b))


def _values(operand: RandomOperand | NpyFile, random: np.random.Generator) -> NDArray[np.int8]:
    if isinstance(operand, NpyFile):
        return operand.read()
    return random.integers(-128, 128, operand.shape, np.int8)


def _beats(config: Config, stack: tuple[int, ...], element_bytes: int) -> int:
    """The bus beats that the rows of a stack of matrices touch, each row counted separately."""
    matrices, height, width = stack
    rows, row_bytes, beat = matrices * height, width * element_bytes, config.bus_bytes
    pitch = row_bytes + -row_bytes % config.alignment
    # Where a row starts within a beat repeats after `beat` rows.
    touched = [-(-(row * pitch % beat + row_bytes) // beat) for row in range(beat)]
    return rows // beat * sum(touched) + sum(touched[: rows % beat])
