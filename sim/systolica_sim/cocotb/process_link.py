"""A link to a cocotb simulation in a child process."""

import itertools
import multiprocessing
import shutil
import subprocess
import tempfile
import weakref
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import Error
from systolica_hw.spec.memory_model import MemoryModel, Response

from ..errors import SimulationError, tail
from ..link import SimulatedLink
from ..trace import Trace
from ..trace.recording import check_trace
from ..verilog import TOP, cached_verilog
from .runner import LOG, Simulation, build_simulation

__all__ = ["SOCKET_VARIABLE", "CocotbProcessLink"]

SOCKET_VARIABLE = "SYSTOLICA_LINK_FD"
"""Tells the child which descriptor is its end of the connection."""


class CocotbProcessLink(SimulatedLink):
    """Starts `"icarus"` or `"verilator"`, and forwards each call to a `CocotbLink` inside it.

    The two talk over a socket pair that nothing else can reach. The simulator exits once that
    closes, so it does not outlive this process. If it stops first, `SimulationError` gives the end
    of its log. `verilog` replaces the generated design, as in `VerilatorLink`. A `trace` is
    written when the link closes.
    """

    _slice_cycles = 64

    def __init__(
        self,
        config: Config,
        memory: MemoryModel,
        simulator: str,
        *,
        verilog: Path | None = None,
        trace: Trace | None = None,
    ) -> None:
        super().__init__(config, memory)
        if trace:
            check_trace(trace)
        verilog = verilog or cached_verilog(config, simulator)
        simulation = build_simulation(verilog, TOP, simulator, trace, bandwidth=memory.bandwidth)
        self._simulation, self._simulator = simulation, simulator
        self.notes = simulation.recording.notes if simulation.recording else None
        self._directory = Path(tempfile.mkdtemp(prefix="systolica-"))
        self._serials = itertools.count()
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._child = simulation.start(
                f"{__package__}.server",
                self._directory,
                {SOCKET_VARIABLE: str(theirs.fileno()), "COCOTB_TEST_FILTER": "serve"},
                pass_fds=[theirs.fileno()],
                # Ctrl-C is for the caller, who may well go on using the link.
                start_new_session=True,
            )
        self._stop = weakref.finalize(
            self, _stop, simulation, self._connection, self._child, self._directory
        )
        try:
            self._call("start", config, memory)
        except BaseException:
            self.close()
            raise

    @property
    def pid(self) -> int:
        """The simulator's process id."""
        return self._child.pid

    def _cycle(self) -> int:
        return int(self._call("cycle"))

    def _set_response(self, first: int, last: int, response: Response) -> None:
        self._call("set_response", range(first, last + 1), response)

    def _read_memory(self, address: int, size: int) -> bytes:
        return bytes(self._call("read_memory", address, size))

    def _write_memory(self, address: int, data: bytes) -> None:
        self._call("write_memory", address, data)

    def _read_register(self, offset: int) -> int:
        return int(self._call("read_register_async", offset))

    def _write_register(self, offset: int, value: int) -> None:
        self._call("write_register_async", offset, value)

    def _wait(self, cycles: int) -> bool:
        return bool(self._call("wait_async", cycles))

    def _close(self) -> None:
        self._stop()

    def _call(self, name: str, *arguments: object) -> Any:
        serial, answered = next(self._serials), None
        try:
            self._connection.send((serial, name, arguments))
            # A call that Ctrl-C abandoned still gets its reply, ahead of this one's.
            while answered != serial:
                answered, result = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._crash() from None
        if isinstance(result, Error):
            raise result
        return result

    def _crash(self) -> SimulationError:
        status = self._simulation.finish(self._child, self._directory)
        ending = f"was killed by signal {-status}" if status < 0 else "stopped unexpectedly"
        log = (self._directory / LOG).read_text(errors="replace")
        return SimulationError(f"the {self._simulator} simulation {ending}:{tail(log)}")


def _stop(
    simulation: Simulation,
    connection: Connection,
    child: "subprocess.Popen[bytes]",
    directory: Path,
) -> None:
    connection.close()
    try:
        simulation.finish(child, directory)
    finally:
        shutil.rmtree(directory, ignore_errors=True)
