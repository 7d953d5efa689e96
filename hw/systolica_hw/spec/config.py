"""The configuration: every key that shapes an accelerator, and the sizes that follow from them."""

import difflib
import json
import math
import numbers
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.functional_validators import BeforeValidator

from .errors import ConfigError
from .formats import FORMATS, NumberFormat
from .geometry import Geometry, ceil_div, ceil_pow2, floor_pow2
from .isa import COMMAND_BYTES, ENGINES, Engine

__all__ = [
    "FEATURE_KEYS",
    "INT8_ONLY",
    "KEYS",
    "SERIAL_RESCALE_CYCLES",
    "SUM_BYTES",
    "Config",
    "Key",
    "defaults",
]

SUM_BYTES = 4
"""The size of an int32 sum, and of a table's entry."""

SERIAL_RESCALE_CYCLES = 77
"""With `serial_rescale`: a cycle for each bit of a product at the largest shift, and the clamp."""


@dataclass(frozen=True)
class Key:
    """What a configuration key means, and the values that it takes."""

    values: Sequence[int | str]
    doc: str

    @property
    def allowed(self) -> str:
        """The values, in words."""
        if isinstance(self.values, range):
            return f"an integer from {self.values[0]} to {self.values[-1]}"
        *others, final = map(json.dumps, self.values)
        return f"{', '.join(others)} or {final}" if others else final

    def parse(self, given: object) -> object:
        """Return the allowed value that `given` is or spells."""
        value = given
        if isinstance(value, str):
            text = value.strip().strip("\"'").lower()
            value = (
                int(text) if text.isdecimal() else {"true": True, "false": False}.get(text, text)
            )
        elif isinstance(value, numbers.Integral) and not isinstance(value, bool):
            value = int(value)
        if type(value) is not type(self.values[0]) or value not in self.values:
            raise ValueError(f"{given!r} is not allowed: it must be {self.allowed}")
        return value


def _integers(low: int, high: int, doc: str) -> Key:
    return Key(range(low, high + 1), doc)


def _powers(low: int, high: int, doc: str) -> Key:
    return Key([low << step for step in range((high // low).bit_length())], doc)


def _switch(doc: str) -> Key:
    return Key((True, False), doc)


KEYS = {
    "rows": _integers(1, 64, "Rows of PEs: along K if weight-stationary, and else along M."),
    "cols": _integers(1, 64, "Columns of PEs, along N."),
    "dataflow": Key(("ws", "os"), "Weight-stationary or output-stationary."),
    "dtype": Key(tuple(FORMATS), "The operands' type."),
    "cores": _integers(1, 8, "Arrays, each with its own memories and command ring."),
    "links": _switch(
        "Stores may write another core's scratchpad, on this chip or over a port to the next, and "
        "signals order them. Needs `scratchpad_stores`."
    ),
    "scratchpad_kib": _integers(1, 4096, "Memory for operands."),
    "scratchpad_banks": _powers(1, 16, "Each bank serves one read and one write a cycle."),
    "accumulator_kib": _integers(1, 4096, "Memory for sums."),
    "accumulator_banks": _powers(1, 8, "With two or more, one drains while another accumulates."),
    "bus_bits": _powers(32, 512, "AXI4 data width."),
    "addr_bits": _integers(16, 64, "AXI4 address width."),
    "id_bits": _integers(1, 16, "AXI4 ID width. Commands are read with ID 1, and data with ID 0."),
    "max_burst_beats": _powers(1, 256, "The longest burst."),
    "max_bursts": _integers(1, 256, "Data bursts in flight in each direction."),
    "ring_commands": _powers(4, 4096, "Slots in the command ring in main memory."),
    "prefetch_depth": _integers(0, 64, "Commands fetched ahead of the one being decoded."),
    "queue_depth": _integers(1, 16, "Commands queued at each engine."),
    "dma_dims": _integers(2, 4, "Dimensions that one load or store command walks."),
    "dma_padding": _switch("Loads fill and stores clip at edges. Needs `unaligned`."),
    "unaligned": _switch("Any byte alignment. Without it, rows start at multiples of `alignment`."),
    "accumulator_loads": _switch("Loads may write the accumulator."),
    "scratchpad_stores": _switch("Stores may read and write the scratchpad."),
    "windows": _switch("The matrix engine walks convolution windows, and takes diagonal weights."),
    "transposer": _switch("B may be stored by columns. Needs `unaligned`."),
    "depthwise": _switch(
        "Each column of the array can be a filter on a channel of its own. Needs int8, "
        '`dataflow = "ws"`, `windows`, `transposer` and `cell_cols = 1`. It is automatic: on '
        "where those hold and the vector engine is built."
    ),
    "whole_beats": _switch(
        "A load can keep all of each bus beat that it touches, so that neighbouring blocks of "
        "unaligned rows share none. Needs int8 and `unaligned`. It is automatic: on where those "
        "hold and the vector engine is built."
    ),
    "zero_points": _switch("uint8 operands, and zero points."),
    "rescale_lanes": _integers(
        0,
        64,
        "Sums rescaled a cycle, up to `cols`, which is the default. Fewer are rounded down to a "
        "power of two, and at most a bus beat is built. 0 leaves out bias and rescale.",
    ),
    "rescale_channels": _integers(128, 16384, "Entries in each per-channel table."),
    "serial_rescale": _switch(
        "The smallest stores, with no multiplier: 5 or more cycles a sum, and "
        f"{SERIAL_RESCALE_CYCLES} more to rescale it. Needs `rescale_lanes` = 1, `bus_bits` = 32 "
        "and no vector engine."
    ),
    "vector_lanes": Key(
        (0, 1, 2, 4, 8, 16, 32, 64),
        "Elements that the vector engine takes a cycle. No more are built than a bus beat has "
        "bytes, or than cover `cols`. With 0, or without `unaligned`, there is no vector engine.",
    ),
    "counters": _switch("All performance counters. Without it, only cycles and bus traffic."),
    "counter_bits": _integers(24, 64, "The width of each counter."),
    "cell_cols": _powers(1, 2, "Columns of PEs that share a multiplier, as in one DSP block."),
    "retiming": _integers(
        0,
        2,
        "Trades a few cycles a command for a faster clock. 1 registers the hand-over of commands "
        "and tiles. 2 also gives each tile, row, burst and step of the vector engine a cycle to "
        "settle, and puts skid buffers between the stages of the DMA and before shared memories.",
    ),
    "ram_latency": _integers(1, 3, "Cycles from a RAM's address to its data."),
    "multiplier_latency": _integers(1, 6, "Register stages in a multiplier."),
    "adder_latency": _integers(1, 4, "Register stages in a PE's adder and in the accumulator's."),
}

INT8_ONLY: dict[str, object] = {"zero_points": False, "rescale_lanes": 0, "vector_lanes": 0}
"""The parts that only int8 has, each with the value that leaves it out."""


FEATURE_KEYS: dict[str, dict[str, object]] = {
    "depthwise": {
        "dtype": "int8",
        "dataflow": "ws",
        "windows": True,
        "transposer": True,
        "cell_cols": 1,
    },
    "whole_beats": {"dtype": "int8", "unaligned": True},
    "links": {"scratchpad_stores": True},
}
"""The parts that the `FEATURES` register announces, each with the keys that it needs.

Their keys are no part of a configuration's id. One that is `None` is automatic: the part is built
where those needs are met and there is a vector engine.
"""


def defaults(dtype: str) -> dict[str, object]:
    """The keys whose default is another for this `dtype` than for int8."""
    pipelined = {"multiplier_latency": 2, "adder_latency": 3} if FORMATS[dtype].is_float else {}
    return {} if dtype == "int8" else INT8_ONLY | pipelined


_Checked = BeforeValidator(
    lambda value, info: value if value is None else KEYS[info.field_name].parse(value)
)
_Int = Annotated[int, _Checked]
_Str = Annotated[str, _Checked]
_Bool = Annotated[bool, _Checked]


class Config(BaseModel):
    """One accelerator, immutable and hashable.

    Each keyword is a configuration key, and one that is left out has its default. A key that is
    unknown, or a value or a combination that is not allowed, raises `ConfigError`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    rows: _Int = 16
    cols: _Int = 16
    dataflow: _Str = "ws"
    dtype: _Str = "int8"
    cores: _Int = 1
    links: _Bool = False
    scratchpad_kib: _Int = 256
    scratchpad_banks: _Int = 4
    accumulator_kib: _Int = 64
    accumulator_banks: _Int = 2
    bus_bits: _Int = 128
    addr_bits: _Int = 32
    id_bits: _Int = 1
    max_burst_beats: _Int = 16
    max_bursts: _Int = 32
    ring_commands: _Int = 256
    prefetch_depth: _Int = 8
    queue_depth: _Int = 8
    dma_dims: _Int = 4
    dma_padding: _Bool = True
    unaligned: _Bool = True
    accumulator_loads: _Bool = True
    scratchpad_stores: _Bool = True
    windows: _Bool = True
    transposer: _Bool = True
    depthwise: Annotated[bool | None, _Checked] = None
    whole_beats: Annotated[bool | None, _Checked] = None
    zero_points: _Bool = True
    rescale_lanes: Annotated[int | None, _Checked] = None
    rescale_channels: _Int = 1024
    serial_rescale: _Bool = False
    vector_lanes: _Int = 16
    counters: _Bool = True
    counter_bits: _Int = 48
    cell_cols: _Int = 1
    retiming: _Int = 0
    ram_latency: _Int = 1
    multiplier_latency: _Int = 1
    adder_latency: _Int = 1

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
            if implied := defaults(self.dtype):
                super().__init__(**implied | keys)
        except ValidationError as error:
            raise ConfigError("\n".join(map(_explain, error.errors()))) from None
        self._check_combination()

    def replace(self, /, **keys: Any) -> Self:
        """A copy with some keys changed. Keys at their defaults follow a change of `dtype`."""
        return type(self)(**self.changes | keys)

    @property
    def changes(self) -> dict[str, Any]:
        """The keys that differ from their defaults."""
        usual = {key: field.default for key, field in Config.model_fields.items()}
        usual |= defaults(self.dtype)
        return {key: value for key, value in self if value != usual[key]}

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{key}={value!r}' for key, value in self.changes.items())})"

    __str__ = __repr__

    @property
    def id(self) -> int:
        """The 32 bits that the hardware reports, by which a driver knows what it talks to.

        Keys at their defaults are left out, so an id outlives the addition of new keys. So are
        `depthwise`, `whole_beats` and `links`, which a driver reads from the `FEATURES` register.
        """
        keys = {key: value for key, value in self.changes.items() if key not in FEATURE_KEYS}
        if self.rescale_lanes == self.cols:
            del keys["rescale_lanes"]
        return zlib.crc32(json.dumps(keys, sort_keys=True).encode())

    def can_have(self, part: str) -> bool:
        """Whether the other keys allow a part: `"depthwise"`, `"whole_beats"` or `"links"`."""
        return all(getattr(self, key) == value for key, value in FEATURE_KEYS[part].items())

    def has(self, part: str) -> bool:
        """Whether `"depthwise"`, `"whole_beats"` or `"links"` is built, if only automatically."""
        if (chosen := getattr(self, part)) is not None:
            return bool(chosen)
        return self.can_have(part) and bool(self.vector_group)

    def with_part(self, part: str, built: bool) -> Self:
        """This configuration with or without a part that `has` takes."""
        return self if self.has(part) == built else self.replace(**{part: built})

    @property
    def format(self) -> NumberFormat:
        """The number format that `dtype` names."""
        return FORMATS[self.dtype]

    @property
    def pes(self) -> int:
        """The PEs in all cores."""
        return self.rows * self.cols * self.cores

    @property
    def engines(self) -> tuple[Engine, ...]:
        """The engines that each core has."""
        return tuple(Engine) if self.vector_group else ENGINES

    @property
    def array_latency(self) -> int:
        """Cycles from a vector's entering a weight-stationary array to its sums' leaving it."""
        cells = self.cols // self.cell_cols
        return self.rows * self.adder_latency + cells + self.multiplier_latency

    @property
    def handover_cycles(self) -> int:
        """What `retiming` adds wherever a command or a tile is handed on."""
        return min(self.retiming, 1)

    @property
    def settle_cycles(self) -> int:
        """What `retiming` adds to each decision on a command, a tile, a row or a burst."""
        return self.retiming // 2

    @property
    def posts_writes(self) -> bool:
        """Whether `retiming` puts skid buffers before a memory that several engines write."""
        shared = self.accumulator_loads or self.scratchpad_stores or self.vector_group
        return bool(self.settle_cycles and shared)

    @property
    def tile_depth(self) -> int:
        """The elements along K that the matrix engine reads at once."""
        return self.rows if self.dataflow == "ws" else max(self.rows, self.cols)

    @property
    def bus_bytes(self) -> int:
        """The bytes in one beat."""
        return self.bus_bits // 8

    @property
    def burst_bytes(self) -> int:
        """The longest burst. No burst crosses a multiple of it, so none crosses 4 KiB."""
        return min(self.max_burst_beats * self.bus_bytes, 4096)

    @property
    def rescale_group(self) -> int:
        """The sums in the aligned group that is rescaled in one cycle; 0 without rescale."""
        if self.rescale_lanes is None or self.rescale_lanes == self.cols:
            return min(ceil_pow2(self.cols), self.bus_bytes)
        return min(floor_pow2(self.rescale_lanes), self.bus_bytes)

    @property
    def vector_group(self) -> int:
        """The lanes that the vector engine has; 0 without one."""
        lanes = min(self.vector_lanes, ceil_pow2(self.cols), self.bus_bytes)
        return lanes if self.unaligned else 0

    @property
    def alignment(self) -> int:
        """The number of bytes that divides every address and stride."""
        if self.unaligned:
            return 1
        vectors = map(self.format.bytes, (self.rows, self.cols))
        return math.gcd(*vectors, self.bus_bytes, self.rescale_group)

    @property
    def scratchpad(self) -> Geometry:
        """The scratchpad's shape. A row is as wide as the widest vector that anything accesses."""
        row_bytes = ceil_pow2(max(self.format.bytes(max(self.rows, self.cols)), self.bus_bytes))
        return Geometry(self.scratchpad_kib * 1024 // row_bytes, row_bytes, self.scratchpad_banks)

    @property
    def accumulator(self) -> Geometry:
        """The accumulator's shape: rows of `cols` sums."""
        row_bytes = self.cols * self.format.sum_bytes
        return Geometry(self.accumulator_kib * 1024 // row_bytes, row_bytes, self.accumulator_banks)

    @property
    def table(self) -> Geometry:
        """The shape of each per-channel table: rows of `cols` entries, of four bytes each."""
        return Geometry(ceil_div(self.rescale_channels, self.cols), self.cols * SUM_BYTES)

    @property
    def max_unfinished(self) -> int:
        """Dispatch pauses while an engine has this many unfinished commands."""
        return min(ceil_pow2(2 * self.queue_depth + 2), 32) - 1

    def _check_combination(self) -> None:
        def require(holds: bool, key: str, allowed: str) -> None:
            if not holds:
                value = json.dumps(getattr(self, key))
                raise ConfigError(f"{key} = {value} is not allowed: it must be {allowed}")

        for key, off in INT8_ONLY.items():
            allowed = f'{json.dumps(off)} with dtype = "{self.dtype}"'
            require(self.dtype == "int8" or getattr(self, key) == off, key, allowed)
        for key in ("rows", "cols"):
            whole = getattr(self, key) * self.format.bits % 8 == 0
            require(whole, key, f'even with dtype = "{self.dtype}", which has two to a byte')
        pairs = (self.dataflow, self.dtype, self.cols % 2) == ("ws", "int8", 0)
        allowed = '1 unless dataflow = "ws", dtype = "int8" and cols is even'
        require(pairs or self.cell_cols == 1, "cell_cols", allowed)
        require(
            (self.rescale_lanes or 0) <= self.cols, "rescale_lanes", f"at most cols ({self.cols})"
        )
        needing = [key for key in ("dma_padding", "transposer") if getattr(self, key)]
        require(self.unaligned or not needing, "unaligned", f"true with {' and '.join(needing)} on")
        for part, needs in FEATURE_KEYS.items():
            wanted = ", ".join(f"{key} = {json.dumps(value)}" for key, value in needs.items())
            require(self.can_have(part) or not self.has(part), part, f"false unless {wanted}")
        if self.serial_rescale:
            require(self.rescale_group == 1, "rescale_lanes", "1 with serial_rescale on")
            require(self.bus_bytes == SUM_BYTES, "bus_bits", "32 with serial_rescale on")
            require(not self.vector_group, "vector_lanes", "0 with serial_rescale on")
        ring_bytes = self.cores * self.ring_commands * COMMAND_BYTES
        least = ring_bytes.bit_length()
        require(self.addr_bits >= least, "addr_bits", f"at least {least} to reach past the ring")
        # Two tiles of each operand, and no bank shorter than two rows.
        vectors = max(4 * self.rows, 2 * self.scratchpad_banks)
        least = ceil_div(vectors * self.scratchpad.row_bytes, 1024)
        require(self.scratchpad_kib >= least, "scratchpad_kib", f"at least {least} for this array")
        least = ceil_div(2 * self.accumulator_banks * self.accumulator.row_bytes, 1024)
        require(
            self.accumulator_kib >= least, "accumulator_kib", f"at least {least} for this array"
        )
        least = self.scratchpad.size.bit_length()
        require(
            self.addr_bits >= least or not self.scratchpad_stores,
            "addr_bits",
            f"at least {least}, so that scratchpad_stores can address {self.scratchpad_kib} KiB",
        )


def _explain(problem: Any) -> str:
    # A key that is not valid Unicode has no location, and is given as the input.
    key = str(problem["loc"][0] if problem["loc"] else problem["input"])
    if key not in KEYS:
        (nearest,) = difflib.get_close_matches(key.lower(), KEYS, n=1, cutoff=0)
        return f"unknown configuration key {key!r}: did you mean {nearest!r}?"
    if problem["input"] is None:
        return f"{key} = None is not allowed: it must be {KEYS[key].allowed}"
    return f"{key} = {problem['ctx']['error']}"
