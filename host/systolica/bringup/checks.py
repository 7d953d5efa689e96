"""The checks, each of which relies on those before it."""

import random
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from typing import Any

from systolica_fpga.serial_link import SerialLink
from systolica_hw.spec.errors import Error, InputError
from systolica_hw.spec.registers import Control, Register
from systolica_hw.support import progress

from ..boards.memory_check import find_fault
from ..device import Device
from ..errors import DeviceError
from ..runtime.control.diagnosis import check_identity
from .products import check_products
from .sweep import sweep_memory

__all__ = ["Check", "SelfTest", "selftest"]

_LINE_BYTES = 2048
_MOST_RETRIES = 1


@dataclass(frozen=True)
class Check:
    """One step of a self-test."""

    name: str
    passed: bool | None
    """`None` if an earlier failure kept it from running."""
    finding: str
    """What was tried, or what a failure points to."""


@dataclass(frozen=True)
class SelfTest:
    """What `selftest` found."""

    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        """Whether every check did."""
        return all(check.passed for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        """What `systolica selftest --json` prints."""
        return {"passed": self.passed, "checks": list(map(asdict, self.checks))}


def selftest(backend: str | SerialLink) -> SelfTest:
    """Check the board on `serial:PORT`, whose memory it overwrites. A failure raises nothing."""
    if not isinstance(backend, SerialLink) and not str(backend).startswith("serial:"):
        raise InputError(f"a self-test is for a board on serial:PORT, not for {backend!r}")
    checks: list[Check] = []
    with ExitStack() as opened:
        board = _Board(backend, opened)
        steps: dict[str, Callable[[], str]] = {
            "link": board.check_link,
            "identity": board.check_identity,
            "memory pins": board.check_pins,
            "memory cells": board.check_cells,
            "products": lambda: check_products(board.device),
        }
        for name, step in steps.items():
            if not all(check.passed for check in checks):
                checks.append(Check(name, None, "not run"))
                continue
            try:
                with progress.task(f"Checking the {name}"):
                    checks.append(Check(name, True, step()))
            except Error as error:
                if isinstance(error, InputError) and not checks:
                    raise
                checks.append(Check(name, False, str(error)))
    return SelfTest(tuple(checks))


class _Board:
    """Each check returns what it tried, or raises with what it found."""

    link: SerialLink
    device: Device

    def __init__(self, backend: str | SerialLink, opened: ExitStack) -> None:
        self._backend, self._opened = backend, opened

    def check_link(self) -> str:
        given = self._backend
        if isinstance(given, str):
            given = self._opened.enter_context(SerialLink.parse(given.removeprefix("serial:")))
        self.link = link = given
        before, size = replace(link.traffic), min(_LINE_BYTES, link.memory.stop)
        # Each frame has a CRC, so the line is tried whatever the memory makes of the data.
        link.write_memory(0, random.Random(0).randbytes(size))
        link.read_memory(0, size)
        baud, retries = link.description.baud, (link.traffic - before).retries
        if retries > _MOST_RETRIES:
            raise DeviceError(
                f"moving {size:,} bytes each way at {baud:,} baud took {retries} retries. Try "
                "another cable or USB port, or build again with a lower --baud"
            )
        return f"{size:,} bytes each way at {baud:,} baud, and {retries} retries"

    def check_identity(self) -> str:
        board = self.link.description
        try:
            check_identity(self.link, board.config)
        except Error as error:
            raise DeviceError(
                f"{error}. The bridge works but the accelerator's registers do not: check that "
                "the build met timing, and load its bitstream again"
            ) from None
        config = board.config
        return (
            f"a {config.rows}×{config.cols} {config.dtype} array at {board.clock_hz / 1e6:g} MHz, "
            f"with id {config.id:#010x}"
        )

    def check_pins(self) -> str:
        # A device that an earlier host left running could be storing.
        self.link.write_register(Register.CONTROL, Control.RESET)
        if fault := find_fault(self.link):
            raise DeviceError(fault)
        return (
            f"every data bit, and address bits 2 to {(self.link.memory.stop - 1).bit_length() - 1}"
        )

    def check_cells(self) -> str:
        self.device = self._opened.enter_context(Device(backend=self.link))
        return sweep_memory(self.device, self.link)
