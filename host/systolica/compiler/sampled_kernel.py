"""A lazy kernel whose cost is that of some of its commands, scaled up."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from systolica_hw.spec.isa import Command
from systolica_hw.spec.memory_model import MemoryModel

from ..runtime.ordering.dependencies import Dependencies
from .builder import Instruction
from .cost.replay import Prediction
from .cost.timeline import timeline
from .cost.timing import Timing
from .cost.usage import Usage, side_by_side, summed, usage_of
from .kernel import LazyKernel
from .passes.waits import ordered

__all__ = ["SampledKernel"]


class SampledKernel(LazyKernel):
    """Its work is many like parts, of which a few stand for all."""

    macs: int

    @abstractmethod
    def sample(self, core: int) -> tuple[float, Iterable[Instruction]]:
        """How many times a core's work exceeds a sample's, and that sample's commands."""

    def predict(self, memory: MemoryModel, serial: bool) -> Prediction:
        config = self.site.target.config
        timing, ends, sums = Timing(config, memory), [], np.zeros(3)
        for weight, commands in self._samples:
            times = timeline(commands, timing, serial=serial)
            ends.append(weight * max(each.finish for each in times))
            sums += weight * np.array([*timing.beats(commands), len(commands)])
        read, written, count = (round(each) for each in sums.tolist())
        bus = max(read, written) * timing.beat
        cycles = round(max(*ends, bus, (read + written) * timing.shared_beat))
        traffic = read * config.bus_bytes, written * config.bus_bytes
        return Prediction.of(config, cycles, self.macs, *traffic, count)

    def usage(self, memory: MemoryModel) -> Usage:
        timing = Timing(self.site.target.config, memory)
        return side_by_side(
            np.multiply(weight, summed(usage_of(each, timing) for each in commands))
            for weight, commands in self._samples
        )

    @cached_property
    def _samples(self) -> list[tuple[float, list[Command]]]:
        config = self.site.target.config
        return [
            (weight, ordered(program, Dependencies(config), config).decoded())
            for weight, program in map(self.sample, range(self.cores))
        ]
