"""Products of tiles, as the fewest commands that a configuration can run."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.encoding import fields
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import round_up
from systolica_hw.spec.isa import Matmul

from ..arrays import as_integer
from ..elements import operand_type, per_byte
from ..memory.views import Tile
from .loops import Loop, merge, split, unroll

__all__ = ["first_row", "lower_matmul", "number_format"]

_MAX_SIZE = 1 << fields(Matmul)["n"].width
_M_FACTORS, _K_FACTORS = len(Matmul().m), len(Matmul().k)

# The operands of a product's loops. Steps in int4 operands count nibbles.
_A, _B, _C = range(3)
_ONCE = Loop(1, (0, 0, 0))


def lower_matmul(
    config: Config,
    c: Tile,
    a: Tile,
    b: Tile,
    zeros: tuple[int, int | Tile],
    accumulate: bool,
    diagonal: bool,
) -> list[Matmul]:
    """The commands for `c = a @ b` or `c += a @ b`, of shapes `(*M, N)`, `(*M, *K)`, `(*K, N)`."""
    m_loops, k_loops, n_loop = _nests(c, a, b)
    options = number_format(config, "a", a, zeros[0]) | number_format(config, "b", b, zeros[1])
    if not c.size or (not a.size and accumulate):
        return []
    if not a.size:
        raise InputError("the matrix engine cannot clear c with K = 0: load it with zeros")
    if n_loop.size > 1 and n_loop.strides[_C] != c.dtype.itemsize:
        raise InputError("the last axis of c must be contiguous")
    item, parts, last = a.dtype.itemsize, per_byte(a.dtype), k_loops[-1]
    if diagonal:
        _check_diagonal(config, last, n_loop, item)
    diagonal &= n_loop.size > 1
    # Merging another loop into the diagonal's would take it for more of the same diagonal.
    k_loops = [last, *_nest(k_loops[:-1], _B)] if diagonal else _nest(k_loops, _B)
    along_k = bool(k_loops) and k_loops[0].strides[_B] == item
    # A single column of int4 can be read only as a column, unless each element has a byte.
    transposed = n_loop.strides[_B] != item if n_loop.size > 1 else along_k and parts > 1
    if transposed and k_loops and not along_k and last.strides[_B] != item:
        raise InputError("b must be contiguous along N or along K: rearrange it while loading")
    table_row = _table_row(config, zeros[1], n_loop.size)

    row_bytes = config.accumulator.row_bytes
    m_walked, m_unrolled = _assign_m(
        _nest(m_loops, _C), _M_FACTORS if config.windows else 1, row_bytes
    )
    k_walked, k_unrolled = _assign_k(k_loops, _K_FACTORS if config.windows else 1, b, transposed)

    def in_bytes(steps: int) -> int:
        if steps % parts:
            raise InputError("int4 has two elements to a byte: each row must start at a byte")
        return steps // parts

    first_a, first_b = (tile.address * parts + tile._layout.offset % parts for tile in (a, b))
    commands = []
    for corner, (n,) in split(
        [n_loop], (first_a, first_b, c.address), [_MAX_SIZE - _MAX_SIZE % config.cols]
    ):
        for rows, m in _pieces(m_walked, m_unrolled, corner, _M_FACTORS):
            c_row = first_row(config, rows[_C])
            skipped_rows = (corner[_C] - c.address) // row_bytes
            for step, (start, k) in enumerate(_pieces(k_walked, k_unrolled, rows, _K_FACTORS)):
                command = Matmul(
                    accumulate=accumulate or step > 0,
                    a_address=in_bytes(start[_A]),
                    m=tuple(loop.size for loop in m),
                    m_strides=tuple(in_bytes(loop.strides[_A]) for loop in m),
                    k=tuple(loop.size for loop in k),
                    k_strides=tuple(in_bytes(loop.strides[_A]) for loop in k[1:]),
                    b_address=in_bytes(start[_B]),
                    b_stride=in_bytes(_flat_stride([n_loop] if transposed else k, _B)),
                    transpose_b=transposed,
                    diagonal=diagonal,
                    table_row=0 if table_row is None else table_row + skipped_rows,
                    n=n.size,
                    c_row=c_row,
                    c_stride=_flat_stride(m, _C) // row_bytes,
                    **options,
                )
                commands.append(command)
    return commands


def first_row(config: Config, address: int) -> int:
    """The accumulator's row that starts at an address of `c`."""
    row, offset = divmod(address, config.accumulator.row_bytes)
    if offset:
        raise InputError(
            f"c starts in column {offset // config.format.sum_bytes} of the accumulator: slice "
            f"its last axis from a multiple of cols ({config.cols})"
        )
    return row


def number_format(config: Config, name: str, operand: Tile, zero: int | Tile) -> dict[str, Any]:
    """The fields that give an operand's signedness and zero point."""
    if config.dtype != "int8":
        if operand.dtype != operand_type(config):
            raise InputError(f"{name} must hold {config.dtype}, not {operand.dtype}")
        if isinstance(zero, Tile) or np.any(zero != 0):
            raise InputError(f'{name}_zero must be 0: zero points need dtype = "int8"')
        return {}
    if operand.dtype not in (np.int8, np.uint8):
        raise InputError(f"{name} must hold int8 or uint8, not {operand.dtype}")
    unsigned = operand.dtype.kind == "u"
    if name == "b" and isinstance(zero, Tile):
        return {"b_unsigned": unsigned, "b_zero_table": True}
    low = 0 if unsigned else -128
    byte = as_integer(f"{name}_zero", zero, low, low + 255) % 256
    return {f"{name}_unsigned": unsigned, f"{name}_zero": byte}


def _table_row(config: Config, zero: int | Tile, n: int) -> int | None:
    if not isinstance(zero, Tile):
        return None
    row, offset = divmod(zero.address, config.table.row_bytes)
    if zero.shape != (n,) or offset or (n > 1 and zero.strides != (SUM_BYTES,)):
        raise InputError(
            f"b_zero must be {n} consecutive entries from a multiple of cols ({config.cols}), "
            f"not {zero!r}"
        )
    return row


def _check_diagonal(config: Config, k: Loop, n: Loop, item: int) -> None:
    lanes = min(config.rows, config.cols)
    if not k.size == n.size <= lanes:
        raise InputError(
            f"with diagonal, K's last axis and N must be equal and at most {lanes}, not {k.size} "
            f"and {n.size}"
        )
    if k.size > 1 and k.strides[_A] != item:
        raise InputError("with diagonal, the last axis of a must be contiguous")


def _nests(c: Tile, a: Tile, b: Tile) -> tuple[list[Loop], list[Loop], Loop]:
    """The loops over the axes of M and of K, and the loop over N."""
    m_shape, k_shape = a.shape[: c.ndim - 1], a.shape[c.ndim - 1 :]
    ks = (k_shape, (math.prod(k_shape),))
    if not (c.ndim and k_shape and b.shape[:-1] in ks and c.shape == (*m_shape, b.shape[-1])):
        raise InputError(
            f"shapes {a.shape} @ {b.shape} do not give {c.shape}: a must be (*M, *K), b (*K, N) "
            "and c (*M, N)"
        )
    b_strides = b.strides[:-1]
    if len(b_strides) != len(k_shape):
        b_strides = tuple(b_strides[0] * math.prod(k_shape[i + 1 :]) for i in range(len(k_shape)))
    m_axes = zip(m_shape, a.strides, c.strides, strict=False)
    k_axes = zip(k_shape, a.strides[len(m_shape) :], b_strides, strict=True)
    return (
        [Loop(size, (in_a, 0, in_c)) for size, in_a, in_c in m_axes],
        [Loop(size, (in_a, in_b, 0)) for size, in_a, in_b in k_axes],
        Loop(c.shape[-1], (0, b.strides[-1], c.strides[-1])),
    )


def _nest(loops: Iterable[Loop], flat: int) -> list[Loop]:
    """Loops in the order of the operand that the hardware walks with a single stride."""
    moving = (loop for loop in loops if loop.size > 1)
    return merge(sorted(moving, key=lambda loop: loop.strides[flat]))


def _assign_m(loops: list[Loop], factors: int, row_bytes: int) -> tuple[list[Loop], list[Loop]]:
    if loops and loops[0].strides[_C] % row_bytes:
        return [], loops
    return _assign(loops, factors, _C)


def _assign_k(
    loops: list[Loop], factors: int, b: Tile, transposed: bool
) -> tuple[list[Loop], list[Loop]]:
    item = b.dtype.itemsize
    # The first factor is contiguous in A, so where no loop is, it can be only one element.
    contiguous = bool(loops) and loops[0].strides[_A] == item
    if transposed:
        contiguous = contiguous and loops[0].strides[_B] == item
        run, *outer = loops if contiguous else [_ONCE, *loops]
        # The runs of a column follow each other, and each starts at a byte.
        padded = Loop(round_up(run.size, per_byte(b.dtype)), (item, item, 0))
        walked, unrolled = _assign([padded, *outer], factors, _B)
        return [run, *walked[1:]], unrolled
    walked, unrolled = _assign(loops, factors if contiguous else factors - 1, _B)
    return walked if contiguous else [_ONCE, *walked], unrolled


def _assign(loops: list[Loop], factors: int, flat: int) -> tuple[list[Loop], list[Loop]]:
    """The inner loops that one stride of operand `flat` can follow, and the others."""
    count = min(len(loops), factors, 1)
    while count < min(len(loops), factors):
        inner, outer = loops[count - 1 : count + 1]
        if inner.size > _MAX_SIZE or outer.strides[flat] != inner.strides[flat] * inner.size:
            break
        count += 1
    return loops[:count], loops[count:]


def _pieces(
    walked: list[Loop], unrolled: list[Loop], base: tuple[int, ...], factors: int
) -> Iterator[tuple[tuple[int, ...], list[Loop]]]:
    """The offsets and the `factors` loops of each command that a nest takes."""
    walked = walked + [_ONCE] * (factors - len(walked))
    for start, _ in unroll(unrolled, base):
        yield from split(walked, start, [_MAX_SIZE] * factors)


def _flat_stride(loops: list[Loop], operand: int) -> int:
    return next((loop.strides[operand] for loop in loops if loop.size > 1), 0)
