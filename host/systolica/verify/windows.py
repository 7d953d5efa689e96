"""The small parts of each memory into which a random program crowds, and places within them."""

import random

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import TABLES, Space
from systolica_hw.spec.limits import geometry

from .commands import round_up

__all__ = ["WINDOW_BYTES", "Windows"]

WINDOW_BYTES = 2048
"""The most that a program uses of an on-chip memory."""


class Windows:
    """A range of bytes in each on-chip memory, of about `scale` bytes."""

    def __init__(self, config: Config, rng: random.Random) -> None:
        self.config, self.rng = config, rng
        self.scale = size = rng.choice([16, 16, 32, 32, 64]) * config.bus_bytes
        self.windows = dict.fromkeys(TABLES, self._window(Space.BIAS, size // 2)) | {
            Space.SCRATCHPAD: self._window(Space.SCRATCHPAD, max(size, 128)),
            Space.ACCUMULATOR: self._window(Space.ACCUMULATOR, size),
        }

    @property
    def sum_rows(self) -> range:
        """The accumulator's window, in rows."""
        sums, row_bytes = self.windows[Space.ACCUMULATOR], self.config.accumulator.row_bytes
        return range(sums.start // row_bytes, sums.stop // row_bytes)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def _window(self, space: Space, size: int) -> range:
        """Whole rows: anywhere in a memory, at either end, or around the edge of a bank."""
        memory = geometry(self.config, space)
        rows = max(size // memory.row_bytes, 6)
        rows = min(rows, memory.rows, WINDOW_BYTES // memory.row_bytes)
        edges = [*(bank.start for bank in memory.banks), memory.rows]
        middle = self.rng.choice(edges) if self.chance(0.7) else self.rng.randrange(memory.rows)
        first = min(max(middle - rows // 2, 0), memory.rows - rows)
        return range(first * memory.row_bytes, (first + rows) * memory.row_bytes)

    def size(self, most: int, edge: int) -> int:
        """From 1 to `most`, and often tiny or within one of a multiple of `edge`."""
        near = edge * self.rng.randint(1, 2) + self.rng.randint(-1, 1)
        size = self.rng.choice([self.rng.randint(1, 3), near, *[self.rng.randint(1, most)] * 2])
        return min(max(size, 1), most)

    def stride(self, run: int, step: int, count: int) -> int:
        """A multiple of `step` that makes `count` runs abut, leave gaps, overlap or coincide."""
        gap = self.rng.choice([0, 0, self.rng.randint(0, 40), -self.rng.randint(0, run)])
        return round_up(run + gap, step) if count > 1 else 0

    def place(
        self, window: range, run: int, counts: list[int], strides: list[int], step: int = 0
    ) -> int | None:
        """Where a box may start within a window, at times touching either end, if it fits."""
        reaches = [(count - 1) * stride for count, stride in zip(counts, strides, strict=True)]
        first = window.start - sum(reach for reach in reaches if reach < 0)
        last = window.stop - run - sum(reach for reach in reaches if reach > 0)
        starts = range(first, last + 1, step or self.config.alignment)
        if not starts:
            return None
        return self.rng.choice([starts[0], starts[-1], *self.rng.choices(starts, k=6)])
