"""A board with a small SDRAM, from its UART pins: a self-test of each fault, and the real line."""

import functools
import random

import pytest

import systolica as sy
from systolica.boards.simulation import Design, SdramFaults, SimulatedBoard
from systolica.fpga import Sdram
from systolica_fpga.serial_link import SerialLink

pytestmark = pytest.mark.slow

CONFIG = sy.load_config("icebreaker").replace(addr_bits=16, ring_commands=16)


@functools.cache
def design(baud=25_000_000):
    return Design.around(Sdram(CONFIG, clock_hz=1e8), clock_hz=1e8, baud=baud)


def selftest(cli, **faults):
    with SimulatedBoard(design(), faults=SdramFaults(**faults)) as board:
        ended = cli("selftest", "--backend", board.backend, "--json")
    failed = {
        each["name"]: each["finding"] for each in ended.json["checks"] if each["passed"] is False
    }
    assert (ended.status, ended.json["passed"]) == (len(failed), not failed)
    return failed


def test_a_sound_board_passes(cli):
    assert selftest(cli) == {}


@pytest.mark.parametrize(
    ("faults", "check", "finding"),
    [
        (
            {"data_low": 1 << 5},
            "memory pins",
            "stuck data bit 5 of 16 (bits 5 and 21 of each word) at 0",
        ),
        # The pin A3 carries bit 3 of the column and of the row.
        ({"address_high": 1 << 3}, "memory pins", "stuck address bits 4 and 15"),
        ({"late_cycles": 1}, "memory pins", "late read data"),
        ({"late_cycles": -1}, "memory pins", "early read data"),
        # Row 9 of bank 0, and column 6.
        ({"dead_word": 9 << 9 | 6}, "memory cells", "the word at 0x900c"),
    ],
)
def test_a_fault_is_named(cli, faults, check, finding):
    assert finding in selftest(cli, **faults)[check]


def test_a_board_with_a_faulty_memory_does_not_open():
    with SimulatedBoard(design(), faults=SdramFaults(data_high=1)) as board:
        with pytest.raises(sy.DeviceError, match=r"stuck data bit 0 .* `systolica selftest`"):
            sy.Device(backend=board.backend)


def test_windows_lose_nothing_at_the_real_rate_while_the_device_runs():
    data = random.Random(0).randbytes(2100)
    with (
        SimulatedBoard(design(baud=None)) as board,
        SerialLink(board.port, baud=3_000_000, timeout=600) as link,
        sy.Device(backend=link) as dev,
    ):
        # Another row of the same banks, again and again, so that the host's bytes miss theirs.
        target, source = dev.empty(1 << 14, "int8"), dev.empty((1 << 12,), "int8")
        load = sy.Load(address=source.address, shape=(4096, 4096, 1, 1), strides=(0, 0, 0))
        dev.stream.enqueue(load)
        running, before = dev.stream.submit(), link.traffic.round_trips
        link.write_memory(target.address, data)
        assert link.read_memory(target.address, len(data)) == data
        assert (link.traffic.round_trips - before, link.traffic.retries) == (2, 0)
        assert not running.done
