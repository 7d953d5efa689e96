"""What the boards sustain, each simulated from its UART pins, and what their serial lines add.

Name parts to measure only those. Cycles are the hardware's own count. The simulated line is
faster than the real one, whose time is computed from the requests that were made.
"""

import argparse
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from targets import Row, show

import systolica as sy
from systolica.boards.simulation import Design, SimulatedBoard
from systolica_fpga.boards import find_board
from systolica_fpga.bridge.pacing import Pacing, Windows
from systolica_fpga.bridge.protocol import choose_baud
from systolica_fpga.memory.sdram import Sdram
from systolica_fpga.memory.spram import Spram
from systolica_fpga.serial_link import SerialLink, Traffic
from systolica_hw.spec.batch import Access, ReadMemory, WriteMemory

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
PARTS = (*GOALS, "icebreaker-networks", "ulx3s-networks")

LEAST_MACS = {"icebreaker": 4, "ulx3s": 128}
"""In a cycle, with the board's preset for networks."""
INFERENCES = 2
KEYWORD_SPOTTER, MOST_ROUND_TRIPS, LEAST_PER_SECOND = "kws_ref_model", 4, 150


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


class RecordingLink(SerialLink):
    """Keeps each batch, to work out its time on a real line."""

    def __init__(self, port: str) -> None:
        super().__init__(port, timeout=TIMEOUT_SECONDS)
        self.batches: list[Sequence[Access]] = []

    def batch(self, accesses: Sequence[Access]) -> list[Any]:
        self.batches.append(accesses)
        return super().batch(accesses)


@contextmanager
def simulated(name: str, config: sy.Config) -> Iterator[tuple[sy.Device, RecordingLink]]:
    """A board at its clock, with a line of a few cycles a bit."""
    clock_hz = find_board(name).clock_hz()
    memory = MEMORIES[name](config, clock_hz=clock_hz)
    design = Design.around(memory, clock_hz=clock_hz, baud=round(clock_hz / BIT_CYCLES))
    with (
        SimulatedBoard(design) as board,
        RecordingLink(board.port) as link,
        sy.Device(backend=link) as device,
    ):
        yield device, link


def on_the_line(batches: Sequence[Sequence[Access]], clock_hz: float) -> Traffic:
    """The windows that some batches take at the board's real rate."""
    windows, traffic = Windows(Pacing(clock_hz, choose_baud(clock_hz))), Traffic()
    for pending in (deque(enumerate(batch)) for batch in batches):
        while steps := windows.take(pending):
            traffic.line_bytes += windows.pacing.window_bytes(steps)
            traffic.round_trips += 1
    return traffic


def row(subject: str, figure: str, value: float, form: str, least: float | None = None) -> Row:
    """A line of the table."""
    target = "none" if least is None else f"at least {least:{form}}"
    return f"{subject}: {figure}", f"{value:{form}}", target, value >= (least or 0)


def products(name: str) -> list[Row]:
    """A board's rows for its own preset."""
    board, goal = find_board(name), GOALS[name]
    config, clock_hz = board.config, board.clock_hz()
    with simulated(name, config) as (device, _):
        whole = from_memory(device, goal.sustained)
        utilization = on_chip(device, goal.on_chip).utilization
    if whole.commands > config.ring_commands:
        sys.exit(f"{name}: {whole.commands} commands overfill the ring, so cycles include the line")
    seconds = whole.cycles / clock_hz
    peak, gops = 2e-9 * config.rows * config.cols * clock_hz, 2e-9 * whole.macs / seconds
    large, small = ("x".join(map(str, shape)) for shape in (goal.sustained, goal.on_chip))
    return [
        row(name, f"peak GOPS at {clock_hz / 1e6:g} MHz", peak, ".2f"),
        row(name, f"{small} on chip, utilization", utilization, ".1%", goal.utilization),
        row(name, f"{large}, sustained GOPS", gops, ".2f", goal.gops),
        row(name, f"{large}, cycles", whole.cycles, ","),
        row(name, f"{large}, commands", whole.commands, ","),
        row(name, f"{large}, ms on the device", 1e3 * seconds, ".2f"),
        *moving(name),
    ]


def moving(name: str) -> list[Row]:
    """What the line takes for the operands and the result of a board's product."""
    (m, n, k), clock_hz = GOALS[name].sustained, find_board(name).clock_hz()
    accesses = WriteMemory(0, bytes(m * k)), WriteMemory(0, bytes(k * n)), ReadMemory(0, 4 * m * n)
    traffic = on_the_line([[each] for each in accesses], clock_hz)
    milliseconds = 1e3 * traffic.seconds(choose_baud(clock_hz))
    return [
        row(name, "round trips for the operands and the result", traffic.round_trips, ","),
        row(name, "ms for those on the line, computed", milliseconds, ",.0f"),
    ]


def classifier() -> sy.Graph:
    """A convolution and two dense layers, with 20,304 random weights."""
    random = np.random.default_rng(0)
    shapes = (1, 12, 12, 2), (1, 5, 5, 8), (1, 96), (1, 10)
    x, *ys = (sy.Tensor(f"x{number}", shape, 0.1) for number, shape in enumerate(shapes))
    first, *dense = (
        random.integers(-127, 128, size) for size in [(8, 3, 3, 2), (96, 200), (10, 96)]
    )
    nodes = [
        sy.ops.Conv("conv", x, ys[0], first, 0.002, stride=2, clamp=(0, 127)),
        sy.ops.Dense("hidden", ys[0], ys[1], dense[0], 0.001, clamp=(0, 127)),
        sy.ops.Dense("scores", ys[1], ys[2], dense[1], 0.001),
    ]
    return sy.Graph([x], nodes, ys[-1:])


def inferences(name: str, config: sy.Config, graphs: dict[str, sy.Graph]) -> Iterator[Row]:
    """Each model's last of a few inferences, and the most round trips that any took."""
    clock_hz, random = find_board(name).clock_hz(), np.random.default_rng(0)
    yield row(f"{name}-networks", "MACs a cycle", config.pes, ",", LEAST_MACS[name])
    with simulated(name, config) as (device, link):
        for subject, graph in graphs.items():
            trips = []
            with device.load_model(graph) as model:
                for _ in range(INFERENCES):
                    x = random.integers(-128, 128, graph.inputs[0].shape, np.int8)
                    before, link.batches = link.traffic.round_trips, []
                    np.testing.assert_array_equal(model(x), sy.evaluate(graph, x)[graph.outputs[0]])
                    trips.append(link.traffic.round_trips - before)
            traffic = replace(on_the_line(link.batches, clock_hz), round_trips=trips[-1])
            seconds, cycles = traffic.seconds(choose_baud(clock_hz)), device.last_run.cycles
            is_target = subject == KEYWORD_SPOTTER
            target = f"at most {MOST_ROUND_TRIPS}" if is_target else "none"
            met = max(trips) <= MOST_ROUND_TRIPS or not is_target
            yield row(subject, "cycles", cycles, ",")
            yield f"{subject}: round trips", str(max(trips)), target, met
            yield row(subject, "inferences a second on the device", clock_hz / cycles, ",.0f")
            least = LEAST_PER_SECOND if is_target else None
            yield row(subject, "and with the line, computed", 1 / seconds, ",.0f", least)


def measure(part: str, models: Path | None) -> Iterator[Row]:
    """One part's rows of the table."""
    if part in GOALS:
        yield from products(part)
    elif part == "icebreaker-networks":
        yield from inferences("icebreaker", sy.load_config(part), {part: classifier()})
    elif models:
        graphs = {path.stem: sy.read_model(path) for path in sorted(models.glob("*.tflite"))}
        yield from inferences("ulx3s", sy.load_config(part), graphs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=" or ".join(PARTS))
    parser.add_argument("--models", type=Path, metavar="DIR", help="MLPerf Tiny's .tflite files")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}")
    sys.exit(
        show([r for part in arguments.parts or PARTS for r in measure(part, arguments.models)])
    )
