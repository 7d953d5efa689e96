"""The link to the C++ harness."""

import copy
import ctypes
import os
import weakref
from collections.abc import Sequence
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p
from dataclasses import replace
from pathlib import Path

from systolica_hw.spec.chips import ONE_CHIP, Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MAX_BURSTS, SAVED_BEATS, MemoryModel, Response

from ..errors import SimulationError
from ..link import REGISTER_TIMEOUT_CYCLES, RESET_CYCLES, SimulatedLink, register_timeout
from ..trace import Trace
from ..trace.recording import Recording, check_trace
from ..verilog import TOP, cached_verilog
from .compiler import Program, build
from .library import Prototypes, library_flags, load_library
from .tracing import traced

__all__ = ["VerilatorLink"]

_SOURCES = Path(__file__).with_name("harness")
_HARNESS = Program(
    name="harness.so",
    main=_SOURCES / "harness.cpp",
    support=(_SOURCES / "axi_memory.cpp",),
    link_flags=library_flags(_SOURCES),
)


class _Settings(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("base", "size", "seed", "stall", "latency_cycles")),
        *((name, c_uint64) for name in ("max_bursts", "beat_bytes", "saved_beats")),
        ("bytes_a_cycle", c_double),
    )


class _ChipSettings(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("count", "latency_cycles", "stall")),
        ("bytes_a_cycle", c_double),
    )


class _TraceSettings(ctypes.Structure):
    _fields_ = (("path", c_char_p), ("start", c_uint64), ("stop", c_uint64))


_SETTINGS = [ctypes.POINTER(each) for each in (_Settings, _ChipSettings, _TraceSettings)]
_CHIP = c_void_p, c_uint64
_FUNCTIONS: Prototypes = {
    "open": (c_void_p, [*_SETTINGS, c_uint64]),
    "close": (c_int, [c_void_p]),
    "cycle": (c_uint64, [c_void_p]),
    "violation": (c_char_p, [c_void_p]),
    "wait": (c_bool, [c_void_p, c_uint64]),
    "set_link": (None, [*_CHIP, c_bool]),
    "set_response": (None, [*_CHIP, c_uint64, c_uint64, c_uint64]),
    "read_memory": (None, [*_CHIP, c_uint64, c_char_p, c_uint64]),
    "write_memory": (None, [*_CHIP, c_uint64, c_char_p, c_uint64]),
    "read_register": (c_int64, [*_CHIP, c_uint64, c_uint64]),
    "write_register": (c_int64, [*_CHIP, c_uint64, c_uint64, c_uint64]),
}


class VerilatorLink(SimulatedLink):
    """A device simulated in this process. Any number may be open, of any configurations.

    The memory's timing is exact. A burst that is malformed raises `SimulationError`. `verilog`
    replaces the generated design with another whose top module has the same name and ports.
    A `trace` is written when the link closes.

    With several `chips` it leads to the first, and `links` has one to each. They share a clock, so
    all advance together, any one's `irq` ends a `wait`, and closing one closes all.
    """

    _slice_cycles = 1024

    def __init__(
        self,
        config: Config,
        memory: MemoryModel,
        *,
        verilog: Path | None = None,
        trace: Trace | None = None,
        chips: Chips = ONE_CHIP,
    ) -> None:
        super().__init__(config, memory)
        chips.check(config)
        if trace:
            check_trace(trace)
        verilog = verilog or cached_verilog(config, "verilator")
        program, recording, tracing = _HARNESS, None, _TraceSettings()
        if config.links:
            program = replace(program, compile_flags=("-DSYSTOLICA_LINKS=1",))
        if trace:
            program = traced(program, trace, verilog, TOP)
            recording = Recording(trace, verilog, TOP, memory.bandwidth, chips.count)
            self.notes, cycles = recording.notes, trace.cycles
            tracing = _TraceSettings(os.fsencode(recording.raw), cycles.start, cycles.stop)
        self._library = load_library(build(program, verilog, TOP), "systolica_", _FUNCTIONS)
        settings = _Settings(
            base=self.memory.start,
            size=self.memory.stop - self.memory.start,
            seed=memory.seed,
            stall=int(memory.stall * 2**64),
            latency_cycles=memory.latency,
            max_bursts=MAX_BURSTS,
            beat_bytes=config.bus_bytes,
            saved_beats=SAVED_BEATS,
            bytes_a_cycle=memory.bytes_a_cycle,
        )
        ring = _ChipSettings(chips.count, chips.latency, int(chips.stall * 2**64), chips.width)
        self._harness = self._library.systolica_open(settings, ring, tracing, RESET_CYCLES)
        self._release = weakref.finalize(self, _release, self._library, self._harness, recording)
        # A daemon thread may still be simulating as the interpreter exits, so only a trace, which
        # would otherwise be lost, is worth closing then.
        self._release.atexit = trace is not None
        self._chip, self._others = 0, list[SimulatedLink]()
        for chip in range(1, chips.count):
            self._others.append(other := copy.copy(self))
            other._chip = chip

    @property
    def links(self) -> Sequence[SimulatedLink]:
        return self, *self._others

    def set_link(self, up: bool) -> None:
        """Bring the link from this chip to the next up, or down, which loses what is in flight."""
        self._check_open()
        self._library.systolica_set_link(self._harness, self._chip, up)

    def _check_open(self) -> None:
        self._closed |= not self._release.alive
        super()._check_open()

    def _cycle(self) -> int:
        return int(self._library.systolica_cycle(self._harness))

    def _set_response(self, first: int, last: int, response: Response) -> None:
        self._library.systolica_set_response(self._harness, self._chip, first, last, response)

    def _read_memory(self, address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self._library.systolica_read_memory(self._harness, self._chip, address, data, size)
        return data.raw

    def _write_memory(self, address: int, data: bytes) -> None:
        self._library.systolica_write_memory(self._harness, self._chip, address, data, len(data))

    def _read_register(self, offset: int) -> int:
        value = self._advance("read_register", self._chip, offset, REGISTER_TIMEOUT_CYCLES)
        if value < 0:
            raise register_timeout("read", offset)
        return value

    def _write_register(self, offset: int, value: int) -> None:
        if self._advance("write_register", self._chip, offset, value, REGISTER_TIMEOUT_CYCLES) < 0:
            raise register_timeout("write", offset)

    def _wait(self, cycles: int) -> bool:
        return bool(self._advance("wait", cycles))

    def _close(self) -> None:
        self._release()

    def _advance(self, function: str, *arguments: int) -> int:
        """Call a function that runs the clock."""
        result = getattr(self._library, f"systolica_{function}")(self._harness, *arguments)
        if violation := self._library.systolica_violation(self._harness):
            raise SimulationError(f"the device broke a rule of the bus: {violation.decode()}")
        return int(result)


def _release(library: ctypes.CDLL, harness: int, recording: Recording | None) -> None:
    error = library.systolica_close(harness)
    if recording and error:
        recording.raw.unlink()
        raise InputError(f"cannot write the trace: {os.strerror(error)}")
    if recording:
        recording.publish()
