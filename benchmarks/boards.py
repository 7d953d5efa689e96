"""What the boards sustain, each simulated from its UART pins, and what their serial lines add.

Name boards to measure only those. Cycles are the hardware's own count. The simulated line is
faster than the real one, whose time is computed from the bytes that were exchanged.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from targets import Row, show

import systolica as sy
from systolica.boards.simulation import Design, SimulatedBoard
from systolica_fpga.boards import find_board
from systolica_fpga.bridge.protocol import BYTE_BITS, choose_baud
from systolica_fpga.memory.sdram import Sdram
from systolica_fpga.memory.spram import Spram
from systolica_fpga.serial_link import SerialLink

Shape = tuple[int, int, int]
BIT_CYCLES = 4
TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Goal:
    """A board's products, as M, N and K, and its targets."""

    sustained: Shape
    on_chip: Shape
    gops: float | None = None
    utilization: float | None = None


GOALS = {
    "icebreaker": Goal(sustained=(64, 64, 64), on_chip=(32, 32, 32)),
    "ulx3s": Goal(sustained=(256, 256, 256), on_chip=(128, 64, 128), gops=12, utilization=0.9),
}
MEMORIES = {"icebreaker": lambda config, clock_hz: Spram(config), "ulx3s": Sdram}


def operands(m: int, n: int, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Random A and B, and their product."""
    random = np.random.default_rng(0)
    a, b = (random.integers(-128, 128, shape, np.int8) for shape in [(m, k), (k, n)])
    return a, b, a.astype(np.int32) @ b


def from_memory(device: sy.Device, shape: Shape) -> sy.Run:
    """A whole product, from main memory to main memory."""
    a, b, expected = operands(*shape)
    np.testing.assert_array_equal(device.matmul(a, b), expected)
    return device.last_run


def on_chip(device: sy.Device, shape: Shape) -> sy.Run:
    """One matrix command, from its doorbell to its finish, with A and B in a bank each."""
    *arrays, expected = operands(*shape)
    a, b = (device.scratchpad(array.shape, bank=bank) for bank, array in enumerate(arrays))
    sums, result = device.accumulator(expected.shape), device.empty(expected.shape, np.int32)
    for tile, array in zip((a, b), arrays, strict=True):
        device.stream.load(tile, device.buffer(array))
    with device.measure():
        device.stream.matmul(sums, a, b)
    device.stream.store(result, sums)
    np.testing.assert_array_equal(result.numpy(), expected)
    return device.last_run


def measure(name: str) -> list[Row]:
    """One board's rows of the table."""
    board, goal = find_board(name), GOALS[name]
    config, clock_hz = board.config, board.clock_hz()
    memory = MEMORIES[name](config, clock_hz=clock_hz)
    design = Design.around(memory, clock_hz=clock_hz, baud=round(clock_hz / BIT_CYCLES))
    with (
        SimulatedBoard(design) as simulated,
        SerialLink(simulated.port, timeout=TIMEOUT_SECONDS) as link,
        sy.Device(backend=link) as device,
    ):
        before = replace(link.traffic)
        whole = from_memory(device, goal.sustained)
        after = replace(link.traffic)
        utilization = on_chip(device, goal.on_chip).utilization

    if whole.commands > config.ring_commands:
        sys.exit(f"{name}: {whole.commands} commands overfill the ring, so cycles include the line")
    size = after.sent_bytes + after.received_bytes - before.sent_bytes - before.received_bytes
    baud, seconds = choose_baud(clock_hz), whole.cycles / clock_hz
    peak, gops = 2e-9 * config.rows * config.cols * clock_hz, 2e-9 * whole.macs / seconds
    large, small = ("x".join(map(str, shape)) for shape in (goal.sustained, goal.on_chip))

    def row(figure: str, value: float, form: str, least: float | None = None) -> Row:
        target = "none" if least is None else f"at least {least:{form}}"
        return f"{name}: {figure}", f"{value:{form}}", target, value >= (least or 0)

    return [
        row(f"peak GOPS at {clock_hz / 1e6:g} MHz", peak, ".2f"),
        row(f"{small} on chip, utilization", utilization, ".1%", goal.utilization),
        row(f"{large}, sustained GOPS", gops, ".2f", goal.gops),
        row(f"{large}, cycles", whole.cycles, ","),
        row(f"{large}, commands", whole.commands, ","),
        row(f"{large}, ms on the device", 1e3 * seconds, ".2f"),
        row("bytes on the line", size, ","),
        row("requests", after.requests - before.requests, ","),
        row(f"ms at {baud / 1e6:g} Mbaud, computed", 1e3 * size * BYTE_BITS / baud, ",.0f"),
    ]


if __name__ == "__main__":
    sys.exit(show([row for name in sys.argv[1:] or GOALS for row in measure(name)]))
