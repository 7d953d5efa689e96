"""What a design's testbench does, and what it expects."""

from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.rtl.matrix.array import array_class
from systolica_hw.spec import isa, registers
from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.geometry import round_up

from ...runtime.elements import operand_type, pack, per_byte, sum_type
from ...runtime.ordering.dependencies import serial_waits

__all__ = ["accelerator_bench", "array_bench"]

_M, _K = 3, 5
"""The product is this small so that it fits every configuration. N is the array's width."""


def array_bench(config: Config) -> dict[str, Any]:
    """The context of the array's cocotb bench."""
    return {"latency": array_class(config).latency_of(config)}


def accelerator_bench(config: Config) -> dict[str, Any]:
    """The context of the Verilog bench, in which each core has a product to compute."""
    # Products and sums of such small integers are exact in every format.
    rng = np.random.default_rng(0)
    a, b = rng.integers(-4, 5, (_M, _K)), rng.integers(-4, 5, (_K, config.cols))
    a_data, b_data = _rows(config, a), _rows(config, b)
    expected = (a @ b).astype(sum_type(config)).tobytes()

    ring_bytes = 4 * isa.COMMAND_BYTES
    sizes = [config.cores * ring_bytes, len(a_data), len(b_data), *[len(expected)] * config.cores]
    a_address, b_address, *results, end = accumulate(round_up(each, 64) for each in sizes)
    shared: list[isa.Command] = [
        isa.Load(address=a_address, shape=(len(a_data), 1, 1, 1)),
        isa.Load(address=b_address, chip_address=len(a_data), shape=(len(b_data), 1, 1, 1)),
        isa.Matmul(
            m=(_M, 1),
            k=(_K, 1, 1),
            n=config.cols,
            m_strides=(len(a_data) // _M, 0),
            b_address=len(a_data),
            b_stride=len(b_data) // _K,
            c_stride=1,
        ),
    ]
    image = []
    for core, result in enumerate(results):
        shape = len(expected), 1, 1, 1
        store = isa.Store(space=isa.Space.ACCUMULATOR, address=result, shape=shape)
        for slot, command in enumerate([*shared, store]):
            data = encode(replace(command, waits=serial_waits(config)))
            address = core * ring_bytes + slot * isa.COMMAND_BYTES
            image.append((f"core {core}: {type(command).__name__}", address, data))
    image += [("A", a_address, a_data), ("B", b_address, b_data)]
    return {
        "shape": f"{_M}x{config.cols}x{_K}",
        "memory_bytes": end,
        "image": [(what, _lines(address, data)) for what, address, data in image],
        "rings": range(0, sizes[0], ring_bytes),
        "expected": [line for result in results for line in _lines(result, expected)],
        "isa": isa,
        "registers": registers,
    }


def _rows(config: Config, matrix: NDArray[np.int64]) -> bytes:
    """A matrix in the array's format, each row at a multiple of the alignment."""
    dtype, columns = operand_type(config), matrix.shape[1]
    step = config.alignment * per_byte(dtype)
    padded = np.pad(matrix, [(0, 0), (0, -columns % step)]).astype(dtype)
    return pack(padded.view(np.uint8).ravel()) if per_byte(dtype) > 1 else padded.tobytes()


def _lines(address: int, data: bytes) -> list[tuple[int, int, str]]:
    """Up to 64 bytes each: their address, their count, and their hex digits in memory's order."""
    parts = ((start, data[start : start + 64]) for start in range(0, len(data), 64))
    return [(address + start, len(part), part.hex()) for start, part in parts]
