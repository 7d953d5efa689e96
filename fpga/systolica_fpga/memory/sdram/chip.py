"""The chip: its geometry, its commands and its times."""

import math
from dataclasses import dataclass
from enum import IntEnum

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from systolica_hw.spec.errors import InputError

__all__ = ["ALL_BANKS", "CAS_LATENCY", "POWER_UP_REFRESHES", "Command", "SdramChip", "Timing"]

CAS_LATENCY = 3
ALL_BANKS = 1 << 10
POWER_UP_REFRESHES = 8

_FASTEST_HZ, _SLOWEST_HZ = 133_400_000, 10_000_000
_ALLOWED = {
    "data_bits": (8, 16, 32),
    "bank_bits": (1, 2),
    "row_bits": (11, 12, 13),
    # An eleventh would have to skip the pin A10, which asks for a precharge.
    "column_bits": (8, 9, 10),
    "byte_masks": (True, False),
}


@dataclass(frozen=True, kw_only=True)
class SdramChip:
    """A chip's geometry, or that of several side by side. The default is 256 Mbit, 16 bits wide."""

    data_bits: int = 16
    bank_bits: int = 2
    row_bits: int = 13
    column_bits: int = 9
    byte_masks: bool = True
    """Whether the DQM pins reach the FPGA. If not, writing part of a word first reads it."""

    def __post_init__(self) -> None:
        for name, allowed in _ALLOWED.items():
            if type(given := getattr(self, name)) is not type(allowed[0]) or given not in allowed:
                choices = " or ".join(map(str, allowed))
                raise InputError(f"{name} = {given!r} is not allowed: it must be {choices}")

    @property
    def capacity(self) -> int:
        """In bytes."""
        return self.data_bits // 8 << self.bank_bits + self.row_bits + self.column_bits

    @property
    def burst_cycles(self) -> int:
        """Each command moves one beat of the bus, in so many parts."""
        return 32 // self.data_bits

    @property
    def burst_bits(self) -> int:
        """The low bits of a column, which count those parts."""
        return exact_log2(self.burst_cycles)

    @property
    def mode(self) -> int:
        """The mode register: sequential bursts, for reads and writes."""
        return CAS_LATENCY << 4 | self.burst_bits

    @property
    def pins(self) -> wiring.Signature:
        """1 means asserted: the board inverts `cs`, `ras`, `cas` and `we`.

        It also passes every signal through one flip-flop, in or out.
        """
        return wiring.Signature(
            {
                **{name: Out(1) for name in ("cke", "cs", "ras", "cas", "we")},
                "ba": Out(self.bank_bits),
                "a": Out(self.row_bits),
                "dqm": Out(self.data_bits // 8),
                "dq_o": Out(self.data_bits),
                "dq_oe": Out(1),
                "dq_i": In(self.data_bits),
            }
        )


class Command(IntEnum):
    """`ras`, `cas` and `we`, from bit 2 down."""

    NOP = 0b000
    ACTIVATE = 0b100
    READ = 0b010
    WRITE = 0b011
    PRECHARGE = 0b101
    REFRESH = 0b110
    SET_MODE = 0b111


@dataclass(frozen=True)
class Timing:
    """The data sheet's times, in cycles."""

    rcd: int
    """From opening a row to using it."""
    ras: int
    """From opening a row to closing it."""
    rp: int
    """From closing a row to opening another."""
    rc: int
    """From opening a row, or a refresh, to the next of either."""
    wr: int
    """From a write's last data to closing its row."""
    mrd: int
    """From setting the mode to any command."""
    refresh_interval: int
    power_up: int

    @classmethod
    def at(cls, clock_hz: float, chip: SdramChip) -> "Timing":
        """Boards carry several makers' chips, so these times suit the slowest grade, 133 MHz."""
        if not _SLOWEST_HZ <= clock_hz <= _FASTEST_HZ:
            raise InputError(
                f"a clock of {clock_hz / 1e6:g} MHz is not allowed: the SDRAM needs 10 to 133 MHz"
            )

        def cycles(nanoseconds: float) -> int:
            return math.ceil(nanoseconds * clock_hz / 1e9)

        return cls(
            rcd=cycles(21),
            ras=cycles(45),
            rp=cycles(21),
            rc=cycles(70),
            wr=max(2, cycles(20)),
            mrd=max(2, cycles(15)),
            # Every row within 64 ms, with 1% to spare for a refresh that has to wait. Chips of
            # 2,048 rows want theirs twice as often.
            refresh_interval=math.floor(0.99 * 64e-3 * clock_hz / max(1 << chip.row_bits, 4096)),
            power_up=cycles(200_000),
        )
