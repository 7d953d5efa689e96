"""A simulated board behind a pseudo-terminal."""

import os
import select
import termios
import threading
import tty
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from systolica_fpga.bridge.protocol import BAUD_RATES
from systolica_hw.spec.errors import InputError

from .design import Design
from .faults import SdramFaults
from .model import Model

__all__ = ["SimulatedBoard"]

_SLICE_CYCLES = 512
_ANSWER_CYCLES = 150_000
"""More than the bridge takes to write a page to a busy memory."""
_IDLE_SECONDS = 0.1
_TIMEOUT_SECONDS = 600

_RATES = {getattr(termios, f"B{rate}", rate): rate for rate in BAUD_RATES}


class SimulatedBoard:
    """Runs a design in a thread, until it is closed or a `with` is left.

    `port` is its serial port, and `backend` names that for a `Device`, with a timeout that suits a
    simulation. All bytes pass through `to_board` and `to_host`, which may be set to damage them.
    The clock runs at full speed while the line is in use, and crawls otherwise. If the simulation
    fails, the port disappears and `close` raises the cause.
    """

    def __init__(self, design: Design, *, seed: int = 0, faults: SdramFaults | None = None) -> None:
        self.to_board: Callable[[bytes], bytes] = bytes
        self.to_host: Callable[[bytes], bytes] = bytes
        self._baud = design.baud
        if faults and not design.sdram:
            raise InputError("the design has no SDRAM to give faults to")
        self._model = Model(design, seed)
        self._model.damage(faults or SdramFaults())
        # Holding the host's end open too keeps the terminal alive between hosts.
        self._cable, self._terminal = os.openpty()
        tty.setraw(self._terminal)
        os.set_blocking(self._cable, False)
        self.port = os.ttyname(self._terminal)
        self.backend = f"serial:{self.port}?timeout={_TIMEOUT_SECONDS}"
        self._failure: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="board", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Switch the board off. Twice is harmless."""
        self._closing.set()
        self._thread.join()
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _serve(self) -> None:
        try:
            self._relay()
        except Exception as error:
            self._failure = error
        finally:
            self._model.close()
            os.close(self._cable)
            os.close(self._terminal)

    def _relay(self) -> None:
        model = self._model
        while not self._closing.is_set():
            idle = model.quiet_cycles >= (_SLICE_CYCLES // 2 if model.answered else _ANSWER_CYCLES)
            if select.select([self._cable], [], [], _IDLE_SECONDS if idle else 0)[0]:
                model.send(self.to_board(os.read(self._cable, 1 << 16)), self._line_rate())
            if said := model.run(_SLICE_CYCLES):
                # As on a real line, what nobody reads is lost.
                with suppress(BlockingIOError):
                    os.write(self._cable, self.to_host(said))

    def _line_rate(self) -> int:
        *_, speed, _ = termios.tcgetattr(self._terminal)
        return self._baud or _RATES.get(speed, BAUD_RATES[-1])
