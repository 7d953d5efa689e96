"""The matrix engine."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.isa import Load, Matmul, Space

from ...device import Device
from ..arena import SOURCE_BYTES
from ..bench import Bench, expect
from ..case import case
from ..commands import transfer

__all__ = ["extremes", "filters", "gemms", "long_loops", "many_k_tiles", "operand_modes"]


@case(latencies=(32,))
def gemms(bench: Bench) -> None:
    """`Device.matmul` is NumPy's, for one element, for one whole tile and for ragged edges."""
    rows, cols = bench.config.rows, bench.config.cols
    rng = np.random.default_rng(bench.rng.getrandbits(32))
    with Device(bench.config, bench.link, bench.memory) as device:
        for m, k, n in (1, 1, 1), (rows, rows, cols), (rows + 3, 2 * rows + 1, 2 * cols + 1):
            a, b = (_exact_operand(bench.config, rng, shape) for shape in ((m, k), (k, n)))
            wrong = np.argwhere(device.matmul(a, b) != a @ b)
            expect(f"the list of wrong elements of {m}x{n}x{k}", wrong[:4].tolist(), [])


@case()
def many_k_tiles(bench: Bench) -> None:
    """M = 1, 2 and 3, so that each row is read again while its last sum is still on its way."""
    config, step = bench.config, bench.config.alignment
    room = min(config.scratchpad.size, SOURCE_BYTES)
    width = config.format.bytes(config.cols)
    deep = min(8 * config.rows + 1, (room - width) // max(step, config.format.bytes(1)) - 3)
    depths = [(deep, 1, 1), (1, 6, 2)] if config.windows else [(deep, 1, 1)]
    for m, k, c_stride in itertools.product((1, 2, 3), depths, (1, 0)):
        product = Matmul(
            m=(min(m, config.accumulator.rows), 1),
            m_strides=(step, 0),
            k=k,
            k_strides=(step, 2 * step) if k[1] > 1 else (0, 0),
            b_stride=step,
            n=config.cols,
            c_stride=c_stride,
            accumulate=not c_stride,
        )
        bench.exercise(product)
    # The same from one command to the next.
    bench.fill(Space.ACCUMULATOR, 0, 1)
    bench.fill(Space.SCRATCHPAD, 0, 8 * step + width)
    for number in range(8):
        bench.enqueue(Matmul(a_address=number * step, n=config.cols, accumulate=number != 3))
    bench.reveal(Space.ACCUMULATOR, 0, 1)
    bench.check()


@case()
def extremes(bench: Bench) -> None:
    """Whole tiles at the ends of the operands' ranges give the widest sums, which wrap as int32."""
    config, width = bench.config, bench.config.scratchpad.row_bytes
    ends = [(0x80, 0, False), (0x7F, 0, False)]
    if config.zero_points:
        ends += [(0x80, 0x7F, False), (0xFF, 0, True), (0x00, 0xFF, True)]
    # A scratchpad row of each value, and then sums near the ends of int32.
    values = b"".join(bytes([value]) * width for value, _, _ in ends)
    sums = np.resize(
        np.array([2**31 - 1, -(2**31), -1], "<i4"), config.accumulator.row_bytes // SUM_BYTES
    )
    address = bench.layout.arena.start
    bench.write(address, values + sums.tobytes())
    bench.enqueue(transfer(config, Load, Space.SCRATCHPAD, 0, address, len(values)))
    for a, b in itertools.product(range(len(ends)), repeat=2):
        if config.accumulator_loads:
            start = address + len(values)
            bench.enqueue(transfer(config, Load, Space.ACCUMULATOR, 0, start, sums.nbytes))
        product = Matmul(
            a_address=a * width,
            a_zero=ends[a][1],
            a_unsigned=ends[a][2],
            b_address=b * width,
            b_zero=ends[b][1],
            b_unsigned=ends[b][2],
            k=(config.rows, 1, 1),
            n=config.cols,
            accumulate=config.accumulator_loads,
        )
        bench.enqueue(product)
        bench.reveal(Space.ACCUMULATOR, 0, 1)
    bench.check()


@case()
def operand_modes(bench: Bench) -> None:
    """Every way to read the operands, on ragged tiles, back to back. The MAC probes agree."""
    config, rng, step = bench.config, bench.rng, bench.config.alignment
    built = {
        "transpose_b": config.transposer,
        "diagonal": config.windows,
        "b_zero_table": config.zero_points,
        "a_unsigned": config.zero_points,
    }
    bench.observer.period.macs = 0
    k, n = config.rows + 1, config.cols + 1
    # Rows of B overlap, so that the smallest scratchpad holds it.
    size = max(k, n) * step + config.format.bytes(k + n)
    bench.fill(Space.ACCUMULATOR, 0, 2 * config.accumulator.row_bytes)
    bench.fill(Space.SCRATCHPAD, 0, size)
    if config.zero_points:
        bench.fill(Space.B_ZERO, 0, n * SUM_BYTES)
    modes = list(itertools.product(*(sorted({False, each}) for each in built.values())))
    for flags in rng.sample(modes, len(modes)):
        options: dict[str, Any] = dict(zip(built, flags, strict=True))
        if config.zero_points:
            options |= {"a_zero": rng.randrange(256), "b_zero": rng.randrange(256)}
            options["b_unsigned"] = rng.random() < 0.5
        shape: dict[str, Any] = {"m": (2, 1), "m_strides": (step, 0), "k": (k, 1, 1), "n": n}
        bench.enqueue(Matmul(b_stride=step, accumulate=True, **shape, **options))
    bench.reveal(Space.ACCUMULATOR, 0, 2 * config.accumulator.row_bytes)
    bench.check()


@case(needs=lambda config: config.has("depthwise"))
def filters(bench: Bench) -> None:
    """Sliding products that use every row, and each `repeat`, back to back. The probes agree."""
    config, rng = bench.config, bench.rng
    rows, cols = config.rows, config.cols
    sums = 2 * config.accumulator.row_bytes
    bench.observer.period.macs = 0
    bench.fill(Space.ACCUMULATOR, 0, sums)
    bench.fill(Space.SCRATCHPAD, 0, 3 * rows + cols)
    windows = itertools.cycle([(rows, 1), (1, rows), (max((rows - 1) // 2, 1), min(rows, 2))])
    for repeat, window in zip(range(1, rows + 3), windows, strict=False):
        product = Matmul(
            sliding=True,
            accumulate=True,
            repeat=min(repeat, rows),
            window=window,
            m=(2, 1) if window[1] < rows else (1, 2),
            m_strides=(1, 2),
            k=(rows, 1, 1),
            tap_strides=(min(rows - 1, 1), window[0] % rows),
            n=cols,
            b_stride=1,
            c_stride=1,
            c_strides=(1, 0),
            a_zero=rng.randrange(256) if config.zero_points else 0,
        )
        bench.enqueue(product)
    if config.zero_points:
        # A filter ignores the table of zero points, even where it would run past its end.
        past: dict[str, Any] = {"b_zero_table": True, "table_row": config.table.rows - 1}
        bench.fill(Space.SCRATCHPAD, 0, cols + 1)
        bench.enqueue(Matmul(sliding=True, accumulate=True, n=cols + 1, **past))
    bench.reveal(Space.ACCUMULATOR, 0, sums)
    bench.check()


@case()
def long_loops(bench: Bench) -> None:
    """Each factor of M, K and N counts as far as the smallest memories let it."""
    config, rng = bench.config, bench.rng
    rows = min(config.accumulator.rows, 256)
    room = 8 * config.scratchpad.size // config.format.bits
    m, k = rng.randint(rows // 2 + 1, rows), min(rng.randint(513, 600), room)
    n = min(rng.randint(513, 600), room, config.accumulator.rows * config.cols)
    shapes: list[dict[str, Any]] = [{"m": (m, 1)}, {"k": (k, 1, 1)}, {"n": n}]
    if config.windows:
        shapes += [{"m": (1, m)}, {"k": (1, k, 1)}, {"k": (1, 1, k)}]
    product = Matmul(accumulate=True, m_strides=(int(config.unaligned), 0))
    for shape in shapes:
        bench.exercise(dataclasses.replace(product, **shape))
    bench.check()


def _exact_operand(
    config: Config, rng: np.random.Generator, shape: tuple[int, int]
) -> NDArray[Any]:
    """Whole numbers that the format holds, and whose products' sums no order of adding rounds."""
    form = config.format
    limit = 4 if form.is_float else 1 << form.bits - 1
    return rng.integers(-limit, limit, shape).astype(np.float64 if form.is_float else np.int64)
