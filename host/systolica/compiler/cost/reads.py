"""When data arrives on the read channel, which loads and command fetch share."""

import bisect
import math
from dataclasses import dataclass

from .bandwidth import Bandwidth
from .timing import Timing, TransferCost

__all__ = ["ReadChannel"]


@dataclass(slots=True)
class _Load:
    cost: TransferCost
    asking: float
    """When its first address leaves."""
    cycles: float
    end: float
    """When the channel is free again."""
    lead: float
    """How long before that its last address leaves, if bursts in flight hold it back."""

    @property
    def asked(self) -> float:
        """When its last address leaves."""
        return max(self.asking + self.cost.addressing, self.end - self.lead)

    def unasked(self, time: float) -> float:
        """The cycles of its data that have not been asked for at some time."""
        unsent = self.cycles * (1 - (time - self.asking) / self.cost.addressing)
        return min(max(unsent, self.end - self.lead - time), self.cycles)


class ReadChannel:
    """Data comes in the order of its addresses.

    So a command that is fetched while a load is still sending addresses comes amid that load's
    data, and delays it. A load's finish is therefore best asked for as late as possible.
    """

    def __init__(self, timing: Timing, bandwidth: Bandwidth) -> None:
        self._timing, self._bandwidth = timing, bandwidth
        self._command_cycles = timing.command_beats * timing.beat
        self._loads: list[_Load] = []
        self._bursts = [0]
        """How many bursts the loads have asked for: at first, and after each."""
        self._sending = 0
        """The first load that had addresses left at the latest fetch."""
        self._fetched = self._free = self._asked = 0.0

    @property
    def loads(self) -> int:
        """How many have been added."""
        return len(self._loads)

    def load(self, cost: TransferCost, start: float) -> tuple[float, float, float]:
        """Add a load. Return when it gets its engine, for how long, and when it has sent all."""
        latency = self._timing.load
        first = max(start + latency, self._free)
        cycles = self._bandwidth.take(first, cost.cycles, cost.memory_cycles)
        self._free = first + cycles
        self._bursts.append(self._bursts[-1] + cost.bursts)
        lead = cost.slack + max(self._window(cost), latency)
        self._loads.append(load := _Load(cost, max(start, self._asked), cycles, self._free, lead))
        self._asked = load.asked
        return first - latency, cycles, self._asked

    def _window(self, cost: TransferCost) -> float:
        """How long before the end of the load being added its last address may leave.

        That address waits until the burst `timing.bursts` before it has ended, which for a short
        load is one of an earlier load.
        """
        if cost.bursts >= self._timing.bursts:
            return cost.window
        awaited = self._bursts[-1] - self._timing.bursts
        if awaited <= 0:
            return math.inf
        after = bisect.bisect_left(self._bursts, awaited)
        load = self._loads[after - 1]
        rest = load.cycles * (self._bursts[after] - awaited) / load.cost.bursts
        return self._free - (load.end - rest)

    def loaded(self, number: int) -> float:
        """When a load finishes, given the fetches so far."""
        load = self._loads[number]
        return load.end - load.cost.slack

    def fetch(self, time: float) -> float:
        """Ask for a command, no earlier than for the last, and return when it is decoded."""
        timing, loads = self._timing, self._loads
        while self._sending < len(loads) and loads[self._sending].asked <= time:
            self._sending += 1
        arrival, delayed = max(time + timing.fetch, self._fetched), loads[self._sending :]
        if self._sending:
            arrival = max(arrival, self.loaded(self._sending - 1))
        unasked = 0.0
        if delayed:
            # What came before the last command has been asked for, whatever the estimate.
            unasked = max(min(delayed[0].unasked(time), delayed[0].end - self._fetched), 0)
        if delayed and delayed[0].asking < time:
            arrival = max(arrival, min(delayed[0].end - unasked, time + delayed[0].lead))
        if timing.shared_beat:
            earning = timing.command_beats * timing.shared_beat
            self._bandwidth.take(arrival, self._command_cycles, earning)

        free = self._fetched = arrival + self._command_cycles
        for load in delayed:
            free += unasked if load is delayed[0] else load.cycles
            if free <= load.end:
                break
            load.end = free
        self._free = max(self._free, free)
        return self._fetched
