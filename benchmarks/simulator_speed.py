"""Print the simulated cycles a second as JSON. `simulation.py` runs this in each checkout."""

import json
import time

import numpy as np

import systolica as sy
from systolica_sim.verilator import VerilatorLink

SIDE = 256


class CountingLink(VerilatorLink):
    """Counts the cycles that pass while the host waits, and the time that they take."""

    cycles, seconds = 0, 0.0

    def wait(self, cycles: int) -> bool:
        first, start = self.cycle, time.process_time()
        interrupted = super().wait(cycles)
        self.seconds += time.process_time() - start
        self.cycles += self.cycle - first
        return interrupted


def cycles_a_second() -> tuple[float, float]:
    """The speed of a product of random data: in the simulator, and with the host's time too."""
    a, b = np.random.default_rng(0).integers(-128, 128, (2, SIDE, SIDE), np.int8)
    with CountingLink(sy.Config(), sy.MemoryModel()) as link, sy.Device(backend=link) as device:
        start = time.process_time()
        device.matmul(a, b)
        return link.cycles / link.seconds, link.cycle / (time.process_time() - start)


if __name__ == "__main__":
    print(json.dumps(cycles_a_second()))
