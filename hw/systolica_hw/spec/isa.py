"""The instruction set, written once.

The encoder, the RTL decoder, the disassembler, the C header and the reference all derive from
these classes. Tuples list the innermost dimension first. A field that a command does not use
encodes as zero.
"""

# ruff: noqa: RUF009  # The helpers below return `dataclasses.field`s.

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar

__all__ = [
    "COMMANDS",
    "COMMAND_BYTES",
    "ENGINES",
    "ISA_VERSION",
    "LOOKUP_ENTRIES",
    "MAX_SIGNALS",
    "OPCODE_BITS",
    "SIGNAL_COUNTERS",
    "TABLES",
    "Await",
    "Barrier",
    "Bits",
    "Command",
    "Element",
    "Engine",
    "Load",
    "Lookup",
    "Matmul",
    "Opcode",
    "Operation",
    "Reduction",
    "Signal",
    "Space",
    "Store",
    "Sync",
    "Transfer",
    "Vector",
]

ISA_VERSION = 1
COMMAND_BYTES = 64
OPCODE_BITS = 4
LOOKUP_ENTRIES = 256

SIGNAL_COUNTERS = 32
"""The counters of signals that each core has, with `links`."""
MAX_SIGNALS = 255
"""The most signals that a counter holds."""


class Opcode(IntEnum):
    """The low bits of a command. Zero is no opcode, so blank memory is never run."""

    LOAD = 1
    MATMUL = 2
    STORE = 3
    VECTOR = 4
    BARRIER = 5
    SIGNAL = 6
    AWAIT = 7


class Engine(IntEnum):
    """Each engine starts and finishes its own commands in order, and overlaps the others."""

    LOAD = 0
    MATRIX = 1
    VECTOR = 2
    STORE = 3


ENGINES = (Engine.LOAD, Engine.MATRIX, Engine.STORE)
"""The engines that every configuration has."""


class Space(IntEnum):
    """An on-chip memory. Addresses count bytes in the scratchpad, and rows in the others."""

    SCRATCHPAD = 0
    ACCUMULATOR = 1
    BIAS = 2
    MULTIPLIER = 3
    SHIFT = 4
    B_ZERO = 5


TABLES = {Space.BIAS: 32, Space.MULTIPLIER: 31, Space.SHIFT: 6, Space.B_ZERO: 8}
"""The per-channel tables, which only loads write, and the low bits of an entry that count."""


class Element(IntEnum):
    """A vector operand's type: one of three in the scratchpad, or the accumulator's int32."""

    INT8 = 0
    UINT8 = 1
    INT32 = 2
    SUM = 3

    @property
    def space(self) -> Space:
        """The memory that holds it."""
        return Space.ACCUMULATOR if self is Element.SUM else Space.SCRATCHPAD

    @property
    def bytes(self) -> int:
        """Its size."""
        return 1 if self < Element.INT32 else 4


class Lookup(IntEnum):
    """The type of a lookup table's entries."""

    NONE = 0
    INT8 = 1
    UINT8 = 2
    INT32 = 3

    @property
    def bytes(self) -> int:
        """The size of the whole table."""
        return LOOKUP_ENTRIES * Element[self.name].bytes if self else 0


class Operation(IntEnum):
    """The first four give an int32, which wraps, times `multiplier`. `mul` gives `a × b`, and
    `squared_difference` the square of `sub`'s int32. The last two give `2**shift / a` and
    `2**shift / sqrt(a)` within one part in `2**15`, which is then rounded once rather than shifted;
    for them an `a` below 1 counts as 1."""

    ADD = 0
    SUB = 1
    MIN = 2
    MAX = 3
    MUL = 4
    SQUARED_DIFFERENCE = 5
    RECIPROCAL = 6
    RSQRT = 7


class Reduction(IntEnum):
    """A sum wraps as int32. Of no values, the sum is 0 and the maximum is `-2**31`."""

    SUM = 0
    MAX = 1


@dataclass(frozen=True)
class Bits:
    """Where a field lies in a command, and how its value is encoded."""

    offset: int
    width: int
    doc: str
    count: int | None = None
    """The length of a tuple, whose elements lie side by side."""
    bias: int = 0
    """Added to a value to encode it."""
    signed: bool = False
    optional: bool = False
    """`None` encodes as zero."""
    kind: type[int] = int


def _bits(offset: int, width: int, doc: str, default: object = 0, **encoding: Any) -> Any:
    bits = Bits(offset, width, doc, **encoding)
    return field(default=(default,) * bits.count if bits.count else default, metadata={Bits: bits})


def _flag(offset: int, doc: str) -> Any:
    return _bits(offset, 1, doc, False, kind=bool)


def _choice(offset: int, default: IntEnum, doc: str) -> Any:
    kind = type(default)
    return _bits(offset, max(kind).bit_length(), doc, default, kind=kind)


def _size(offset: int, doc: str, count: int | None = None, width: int = 16) -> Any:
    return _bits(offset, width, doc, 1, count=count, bias=-1)


def _core() -> Any:
    return _bits(497, 3, "The core where the route ends.")


def _hops() -> Any:
    doc = "Chips to pass: towards the next if positive, or else towards the previous."
    return _bits(500, 4, doc, signed=True)


def _counter(doc: str) -> Any:
    return _bits(504, (SIGNAL_COUNTERS - 1).bit_length(), doc)


@dataclass(frozen=True, kw_only=True)
class Command:
    """What every command has."""

    opcode: ClassVar[Opcode]
    engine: ClassVar[Engine]

    waits: tuple[int | None, ...] = _bits(
        4,
        5,
        "For each engine: start once at most this many of its earlier commands are unfinished.",
        None,
        count=len(Engine),
        bias=1,
        optional=True,
    )
    notify: bool = _flag(24, "Raise the `notify` interrupt on finishing.")


@dataclass(frozen=True, kw_only=True)
class Transfer(Command):
    """A strided box of up to four dimensions, whose innermost is contiguous bytes.

    Index `(i0, i1, i2, i3)` lies at `address + i0 + i1*strides[0] + i2*strides[1] +
    i3*strides[2]` in main memory, modulo `2**addr_bits`. On chip it lies `i0` bytes past
    `chip_address + i1*chip_strides[0] + ...`; in a memory of rows it lies `chip_offset + i0` bytes
    past the start of that row, running on into the next rows. An index is padding if any `id` is
    among the first `before[d]` or the last `after[d]` of its dimension. The whole box, padding
    included, must lie within the on-chip memory, and `chip_offset` within a row.
    """

    space: Space = _bits(25, 3, "The on-chip memory.", Space.SCRATCHPAD, kind=Space)
    address: int = _bits(32, 64, "Main-memory address of index 0, even where that is padding.")
    strides: tuple[int, ...] = _bits(96, 32, "Main-memory bytes, dimensions 1 to 3.", count=3)
    chip_address: int = _bits(192, 24, "On-chip address of index 0.")
    chip_strides: tuple[int, ...] = _bits(216, 24, "On-chip steps, dimensions 1 to 3.", count=3)
    shape: tuple[int, ...] = _size(288, "Sizes. The first is in main-memory bytes.", count=4)
    before: tuple[int, ...] = _bits(352, 12, "Padding at the start of each dimension.", count=4)
    after: tuple[int, ...] = _bits(400, 12, "Padding at the end of each dimension.", count=4)
    chip_offset: int = _bits(448, 8, "First byte, within the row. Ignored for the scratchpad.")


@dataclass(frozen=True, kw_only=True)
class Load(Transfer):
    """Copy a box from main memory to any on-chip memory, in index order.

    Padding is not read; on chip it becomes `fill`.

    With `whole_beats`, the data of each run of dimension 0 is extended both ways to the ends of the
    bus beats that it touches. That overwrites padding before it, but not padding after it. It is a
    `BAD_ADDRESS` unless a beat of the scratchpad is left on both sides of the box.
    """

    opcode = Opcode.LOAD
    engine = Engine.LOAD

    fill: int = _bits(456, 8, "The byte that padding becomes.")
    whole_beats: bool = _flag(28, "Keep all of each beat. Ignored but for the scratchpad.")


@dataclass(frozen=True, kw_only=True)
class Store(Transfer):
    """Copy a box from the scratchpad or the accumulator to main memory, in index order.

    Padding is not written. A store finishes at its last write response. With `bias` or
    `rescale`, which need the accumulator as the source, the sum in column `c` of the `r`-th
    accumulator row that a run of dimension 0 touches takes its parameters from column `c` of
    table row `table_row + r`. With `rescale`, one byte of the box is one whole sum, and
    `chip_offset` is rounded down to a sum, whose column must be a multiple of the alignment.

    With `remote`, which needs `to_scratchpad`, the scratchpad is that of the core at the end of a
    route, and the store finishes once its last byte has left. Only a later `Signal` on the same
    route tells that core that the bytes have arrived.
    """

    opcode = Opcode.STORE
    engine = Engine.STORE

    to_scratchpad: bool = _flag(28, "`address` and `strides` refer to the scratchpad.")
    bias: bool = _flag(29, "Add the bias table's entries, wrapping as int32.")
    rescale: bool = _flag(30, "Rescale to int8 by the multiplier and shift tables.")
    double_round: bool = _flag(31, "Rescale with double rounding.")
    zero_point: int = _bits(456, 8, "Added after the shift.", signed=True)
    clamp: tuple[int, ...] = _bits(
        464, 8, "The result is `min(max(value, clamp[0]), clamp[1])`.", count=2, signed=True
    )
    table_row: int = _bits(480, 16, "The first table row.")
    remote: bool = _flag(496, "The bytes take the route that `hops` and `core` give.")
    core: int = _core()
    hops: int = _hops()


@dataclass(frozen=True, kw_only=True)
class Matmul(Command):
    """Set C to `(A - a_zero) @ (B - b_zero)`, or add that to it. Integer sums wrap.

    A and B are in the scratchpad, and C is in the accumulator. M is `m[0] × m[1]` and K is `k[0] ×
    k[1] × k[2]`; the outer factors walk a convolution's window. `A[(i0, i1), (j0, j1, j2)]` is
    element `j0` of the run that starts at byte `a_address + i0*m_strides[0] + i1*m_strides[1] +
    j1*k_strides[0] + j2*k_strides[1]`. With `i` and `j` the flattened indices, `B[j, c]` is element
    `c` of the run at `b_address + j*b_stride`, and `C[i, c]` is column `c % cols` of row `c_row +
    i*c_stride + c // cols`. Other columns keep their sums. Without `accumulate`, elements of C
    that share a place leave an unspecified value there.

    With `transpose_b`, column `c` of B starts at `b_address + c*b_stride`, and is runs of `k[0]`
    elements, one after another. With `diagonal`, only the products for which `j0 % rows == c %
    cols` are summed, as a depthwise convolution needs; all of B is still read.

    With `sliding`, each column of the array filters a channel of its own, and A streams past once
    for all the taps. Column `c` of row `c_row + i0*c_stride + i1*c_strides[0] + i2*c_strides[1]`
    of C, for each `i2` below `strips`, is the sum over the `window` of `(A - a_zero) × B`. Tap
    `(j0, j1)` takes row `j0*tap_strides[0] + j1*tap_strides[1]` of B, and the run of A at
    `a_address + (i0*steps[0] + j0)*m_strides[0] + (i1*steps[1] + j1)*m_strides[1] +
    i2*strip_stride`. With `lane = c % cols`, the column meets that run's element `c - lane + lane
    // repeat`, and has no terms if `lane >= rows`.

    - A line of the stream is `line = (m[0] - 1)*steps[0] + window[0]` runs, all of which are read.
      The filter takes `(window[1] - 1)*line + window[0]` rows of the array. It is a `BAD_ADDRESS`
      if that or K exceeds `rows`, if K is not `k[0]`, or if a tap's row of B is not below K.
    - B's zero point is 0, or 128 with `b_unsigned`. `diagonal` and `b_zero_table` are ignored, and
      so is `b_zero` unless `b_constant` is set. A command without `sliding` ignores the fields
      that only this paragraph names.
    - Elements of C that share a place leave an unspecified value there, even with `accumulate`.

    Every run starts at a byte, so one of an odd number of int4 ends in an unused nibble. The
    dataflow changes nothing but the order in which floats are added.
    """

    opcode = Opcode.MATMUL
    engine = Engine.MATRIX

    accumulate: bool = _flag(25, "Add to C rather than replace it.")
    transpose_a: bool = _flag(26, "Reserved.")
    transpose_b: bool = _flag(27, "B is stored by columns.")
    a_unsigned: bool = _flag(28, "A and `a_zero` are uint8 rather than int8.")
    b_unsigned: bool = _flag(29, "B and its zero points are uint8 rather than int8.")
    b_zero_table: bool = _flag(30, "Column `c` of B has entry `table_row*cols + c` of its table.")
    diagonal: bool = _flag(31, "Use only the diagonal of each tile of B.")
    a_address: int = _bits(32, 24, "Scratchpad address of A.")
    b_stride: int = _bits(64, 24, "Bytes between rows of B, or columns with `transpose_b`.")
    b_address: int = _bits(96, 24, "Scratchpad address of B.")
    c_stride: int = _bits(128, 24, "Accumulator rows between rows of C.")
    n: int = _size(160, "N.")
    c_row: int = _bits(192, 24, "Accumulator row of C.")
    m_strides: tuple[int, ...] = _bits(216, 24, "Bytes of A for each factor of M.", count=2)
    m: tuple[int, ...] = _size(288, "The factors of M.", count=2)
    k: tuple[int, ...] = _size(320, "The factors of K. The first is contiguous in A.", count=3)
    k_strides: tuple[int, ...] = _bits(368, 24, "Bytes of A for `k[1]` and `k[2]`.", count=2)
    a_zero: int = _bits(416, 8, "The byte of A's zero point.")
    b_zero: int = _bits(424, 8, "The byte of B's zero point. Ignored with `b_zero_table`.")
    table_row: int = _bits(480, 16, "The first row of the `b_zero` table.")
    sliding: bool = _flag(56, "Slide a window over A, with a filter in each column.")
    b_constant: bool = _flag(57, "Every tap is the int8 `b_zero`. B is still read.")
    repeat: int = _size(58, "The neighbouring columns that share an element of A.", width=6)
    strips: int = _size(88, "The third factor of M.", width=8)
    steps: tuple[int, ...] = _size(120, "Runs of A between windows, along `m`.", count=2, width=4)
    window: tuple[int, ...] = _size(176, "The taps along `m`.", count=2, width=6)
    strip_stride: int = _bits(264, 24, "Bytes of A between strips.")
    c_strides: tuple[int, ...] = _bits(432, 20, "Rows of C for `m[1]` and `strips`.", count=2)
    tap_strides: tuple[int, ...] = _bits(496, 6, "Rows of B along `window`.", count=2)


@dataclass(frozen=True, kw_only=True)
class Vector(Command):
    """Compute a value from A and B at each index of a box, reduce the values, and write Y.

    The box is `n × window[0] × window[1] × m[0] × m[1]`. Index `(j, w0, w1, i0, i1)` of A is
    element `j` of the run that starts at `a_address + w0*window_strides[0] + w1*window_strides[1]
    + i0*a_strides[0] + i1*a_strides[1]`. B and Y are alike, but do not move with the window. In the
    scratchpad, addresses count bytes. In the accumulator they count rows, and a run starts in
    column 0 and goes on into the next rows. Each value passes these stages:

    1. `a = (A + a_offset) << a_shift` and `b = B + b_offset`, wrapping as int32.
    2. `operation` gives an exact product.
    3. That is shifted right by `shift`, rounding as a store's rescale does, and `zero_point` is
       added. The result saturates as int32 and, with `clamped`, is limited to `clamp`.
    4. With `lookup`, its low byte picks one of the 256 entries at `table_address`.
    5. With `masked`, it is left out if `j > i0 + diagonal`.
    6. `reduction` joins the values of a window and, with `across`, of all `j`. An 8-bit Y takes
       the low byte of the result.

    What Y gets is unspecified if it shares a byte with the table or an operand, unless it is that
    operand, index for index, and nothing is reduced.
    """

    opcode = Opcode.VECTOR
    engine = Engine.VECTOR

    operation: Operation = _choice(25, Operation.ADD, "What makes the product.")
    reduction: Reduction = _choice(28, Reduction.SUM, "What joins values.")
    across: bool = _flag(29, "Reduce along `n` too, so that a run of Y is one element.")
    double_round: bool = _flag(30, "Round twice, by the sign of the product.")
    masked: bool = _flag(31, "Leave out the values above `diagonal`. They are still read.")
    a_address: int = _bits(32, 22, "Address of A.")
    a_type: Element = _choice(54, Element.INT8, "What and where A is.")
    a_broadcast: bool = _flag(56, "Every `j` takes the first element of A's run.")
    a_constant: bool = _flag(57, "A is 0, and is not read.")
    a_shift: int = _bits(58, 5, "Places that A moves left.")
    clamped: bool = _flag(63, "Apply `clamp`.")
    b_address: int = _bits(64, 22, "Address of B.")
    b_type: Element = _choice(86, Element.INT8, "What and where B is.")
    b_broadcast: bool = _flag(88, "Every `j` takes the first element of B's run.")
    b_constant: bool = _flag(89, "B is 0, and is not read.")
    shift: int = _bits(90, 6, "Places that the product moves right.")
    y_address: int = _bits(96, 22, "Address of Y.")
    zero_point: int = _bits(118, 9, "Added after the shift.", signed=True)
    multiplier: int = _bits(128, 32, "The second factor of most operations.", signed=True)
    n: int = _size(160, "The elements in a run.")
    m: tuple[int, ...] = _size(176, "The runs of Y.", count=2)
    window: tuple[int, ...] = _size(208, "The runs of A for each of Y.", count=2)
    a_offset: int = _bits(240, 16, "Added to A.", signed=True)
    b_offset: int = _bits(256, 16, "Added to B.", signed=True)
    a_strides: tuple[int, ...] = _bits(272, 22, "Steps of A along `m`.", count=2)
    window_strides: tuple[int, ...] = _bits(316, 22, "Steps of A along `window`.", count=2)
    b_strides: tuple[int, ...] = _bits(360, 22, "Steps of B along `m`.", count=2)
    y_strides: tuple[int, ...] = _bits(404, 22, "Steps of Y along `m`.", count=2)
    table_address: int = _bits(448, 22, "Scratchpad address of the table.")
    lookup: Lookup = _choice(470, Lookup.NONE, "What the table holds.")
    y_type: Element = _choice(472, Element.INT8, "What and where Y is.")
    clamp: tuple[int, ...] = _bits(
        474, 9, "The result is `min(max(value, clamp[0]), clamp[1])`.", count=2, signed=True
    )
    diagonal: int = _bits(492, 17, "The last `j` that counts where `i0` is 0.", signed=True)


@dataclass(frozen=True, kw_only=True)
class Sync(Command):
    """It orders cores and moves no data. It counts among the store engine's commands."""

    engine = Engine.STORE


@dataclass(frozen=True, kw_only=True)
class Barrier(Sync):
    """Dispatch nothing more until every core has reached a barrier and finished all before it.

    It has no waits, counts among the store engine's finished commands, and needs several cores.
    """

    opcode = Opcode.BARRIER


@dataclass(frozen=True, kw_only=True)
class Signal(Sync):
    """Add one to a counter of the core at the end of a route.

    The store engine sends it in its turn, once its waits are met. Even without a wait, it leaves
    only once every earlier store has read its source, and arrives after the bytes of those on the
    same route. A counter that would pass 255 is an `OVERFLOW`.
    """

    opcode = Opcode.SIGNAL

    core: int = _core()
    hops: int = _hops()
    counter: int = _counter("That core's counter.")


@dataclass(frozen=True, kw_only=True)
class Await(Sync):
    """Dispatch nothing more until a counter of this core holds `count` signals, and take them.

    Earlier commands run on meanwhile. It then passes through the store engine, and does nothing
    there. Counters are zero after a reset.
    """

    opcode = Opcode.AWAIT

    count: int = _size(456, "The signals to take.", width=MAX_SIGNALS.bit_length())
    counter: int = _counter("This core's counter.")


COMMANDS: dict[int, type[Command]] = {
    kind.opcode: kind for kind in (Load, Matmul, Store, Vector, Barrier, Signal, Await)
}
"""Every command, by opcode."""
