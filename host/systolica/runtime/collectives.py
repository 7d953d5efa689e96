"""Sending, gathering and summing views between cores, as the steps of an exchange.

Gathering and summing go round a ring of cores, half of the data each way. Each core then sends
`2 * (cores - 1) / cores` of a sum's bytes, which is the least possible, and only to its neighbours.
Data arrives in *slots* of the scratchpad, so a view may be of any size and in main memory. The
signals of the data that goes one way tell that the slots of the other way are free again.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from systolica_hw.spec.chips import Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div, round_up

from ..errors import CapacityError
from .lowering.transfer import lower_load, lower_store
from .lowering.vector import lower_vector
from .lowering.vector_stages import Stages
from .memory.views import Buffer, Tile, View
from .ordering.overlap import Call, Credit, Exchange, Step

__all__ = ["Collectives", "Member"]

_Index = tuple[slice, ...]
_WAYS = (1, -1)
_SEND_SLOTS = 4
_HANDOVER_CYCLES = 100
"""About as long as a step's first bytes take to pass through the engines and the switch."""
_PASSES = 4
"""In a step, a core reads each way's chunk about twice: to add it or keep it, and to pass it on."""
_SUM = Stages("add", 0, 0, 0, 1, 0, False, 0, None, None)
_ELEMENTWISE: dict[str, Any] = {"tril": None, "reduce": None, "axis": -1}


class Member(NamedTuple):
    """One core's part in an exchange."""

    core: int
    slots: Tile
    """Bytes of its scratchpad, which are divided into the slots."""
    source: View
    result: View


class Collectives:
    """Lowers exchanges. With `acting`, only the first so many members get their commands."""

    def __init__(self, config: Config, chips: Chips, acting: int | None = None) -> None:
        self._config, self._chips, self._acting = config, chips, acting

    def send(self, sender: Member, receiver: Member) -> Exchange:
        """Copy the one's `source` to the other's `result`."""
        source, result = sender.source, receiver.result
        staged = [
            each.slots for each, x in [(sender, source), (receiver, result)] if _in_main_memory(x)
        ]
        slot_bytes = min(map(self._slot_bytes, staged, [_SEND_SLOTS] * 2), default=None)
        chunks = list(self._chunks(source, slot_bytes))
        steps: list[list[Call | Credit]] = [[] for _ in range(len(chunks) + 1)]
        for number, index in enumerate(chunks):
            place = number % _SEND_SLOTS, _SEND_SLOTS
            sending, receiving = steps[number], steps[number + 1]
            tile = self._on_chip(sender, source[index], place, sending)
            target = (
                self._slot(receiver, tile, *place) if _in_main_memory(result) else result[index]
            )
            sending.append(self._store(sender, target, tile, receiver))
            if _in_main_memory(result):
                assert isinstance(target, Tile)
                receiving.append(self._store(receiver, result[index], target))
                if number + _SEND_SLOTS < len(chunks):
                    receiving.append(Credit(receiver.core, sender.core))
        return self._exchange(steps, (sender, receiver), source[chunks[0]])

    def all_gather(self, members: Sequence[Member]) -> Exchange:
        """Set `result[n]` of every member to the `source` of the n-th."""
        count, steps = len(members), list[Step]()
        slots = len(_WAYS) * count
        slot_bytes = min(self._slot_bytes(each.slots, slots) for each in members)
        chunks = list(self._chunks(members[0].source, slot_bytes, len(_WAYS)))
        for first in range(0, len(chunks), len(_WAYS)):
            ways = list(zip(_WAYS, chunks[first : first + len(_WAYS)], strict=False))
            steps += _merged(
                self._gathering(members, place, way, index)
                for place in range(count)[: self._acting]
                for way, index in ways
            )
        return self._exchange(steps, members, members[0].source[chunks[0]])

    def all_reduce(self, members: Sequence[Member]) -> Exchange:
        """Set the `result` of every member to the sum of their int32 `source`s."""
        count, steps, source = len(members), list[Step](), members[0].source
        # A piece goes once round to be summed, and once more to be shared out.
        loads = count if any(_in_main_memory(each.source) for each in members) else 0
        slots = len(_WAYS) * max(2 * (count - 1) + loads, 1)
        slot_bytes = min(self._slot_bytes(each.slots, slots) for each in members)
        pieces = self._pieces(source, len(_WAYS) * count, slot_bytes)
        for first in range(0, len(pieces), len(_WAYS) * count):
            middle = first + count
            halves = pieces[first:middle], pieces[middle : middle + count]
            steps += _merged(
                self._reducing(members, place, way, own, slots)
                for place in range(count)[: self._acting]
                for way, own in zip(_WAYS, halves, strict=True)
            )
        return self._exchange(steps, members, source[pieces[0]])

    def _gathering(
        self, members: Sequence[Member], place: int, way: int, index: _Index
    ) -> list[Step]:
        """One member's steps, for the chunk of each source that goes one way round."""
        me, count = members[place], len(members)
        slots, first = len(_WAYS) * count, _WAYS.index(way) * count
        start: list[Call | Credit] = []
        tile = self._on_chip(me, me.source[index], (first + count - 1, slots), start)

        def result(origin: int) -> View:
            return me.result[origin][index]

        sharing = self._sharing(members, place, way, tile, result, (first, slots))
        return [start, *sharing]

    def _reducing(
        self, members: Sequence[Member], place: int, way: int, pieces: Sequence[_Index], slots: int
    ) -> list[Step]:
        """One member's steps, for the pieces that go one way. It completes `pieces[place]`."""
        me, count, steps = members[place], len(members), list[list[Call | Credit]]()
        onward, first = members[(place + way) % count], _WAYS.index(way) * slots // len(_WAYS)
        for number in range(count):
            steps.append(step := list[Call | Credit]())
            own = me.source[pieces[(place - way * (number + 1)) % count]]
            total = self._on_chip(me, own, (first + 2 * count - 2 + number, slots), step)
            if number:
                term, total = total, self._slot(me, own, first + number - 1, slots)
                commands = lower_vector(self._config, total, total, term, _SUM, **_ELEMENTWISE)
                step.append(Call(me.core, commands))
            if number < count - 1:
                slot = self._slot(onward, own, first + number, slots)
                step.append(self._store(me, slot, total, onward, way))

        def result(origin: int) -> View:
            return me.result[pieces[origin]]

        sharing = self._sharing(members, place, way, total, result, (first + count - 1, slots))
        return [*steps, *sharing]

    def _sharing(
        self,
        members: Sequence[Member],
        place: int,
        way: int,
        tile: Tile,
        result: Callable[[int], View],
        slots: tuple[int, int],
    ) -> list[Step]:
        """A member passes on its own tile and then each that arrives, and keeps a copy of each."""
        me, count, steps = members[place], len(members), list[Step]()
        onward, (first, total) = members[(place + way) % count], slots
        for number in range(count):
            part = result((place - way * number) % count)
            if number:
                tile = self._slot(me, part, first + number - 1, total)
            kept = self._store(me, part, tile)
            if number == count - 1:
                return [*steps, [kept]]
            slot = self._slot(onward, tile, first + number, total)
            steps.append([self._store(me, slot, tile, onward, way), kept])
        return steps

    def _store(
        self, member: Member, target: View, tile: Tile, to: Member | None = None, way: int = 1
    ) -> Call:
        if not to and target._is(tile):
            return Call(member.core, ())
        route = to and self._chips.route(self._config, member.core, to.core, way)
        commands = lower_store(self._config, target, tile, None, None, route)
        return Call(member.core, commands, target._storage.segment)

    def _on_chip(
        self, member: Member, view: View, slot: tuple[int, int], step: list[Call | Credit]
    ) -> Tile:
        """A tile as it is, or a slot into which `step` loads a buffer."""
        if isinstance(view, Tile):
            return view
        assert isinstance(view, Buffer)
        tile = self._slot(member, view, *slot)
        commands = lower_load(self._config, tile, view, 0)
        step.append(Call(member.core, commands, view._storage.segment))
        return tile

    def _slot(self, member: Member, like: View, number: int, slots: int) -> Tile:
        """One of so many equal parts of a member's slots, in the shape and the type of a view."""
        start = number * self._slot_bytes(member.slots, slots)
        return member.slots._part(start, like.shape, like.dtype, self._config.alignment)

    def _slot_bytes(self, whole: Tile, slots: int) -> int:
        row_bytes = self._config.scratchpad.row_bytes
        return whole.size // slots // row_bytes * row_bytes

    def _bytes(self, view: View, shape: Sequence[int]) -> int:
        row = round_up(shape[-1] * view.dtype.itemsize, self._config.alignment)
        return math.prod(shape[:-1]) * row

    def _block(self, view: View, most_bytes: int | None, multiple: int) -> list[int]:
        """The shape that cuts a view into at most the least `multiple` of parts that fit a slot."""
        # Sums start at a row of the accumulator, and anything at a multiple of the alignment.
        units = [*[1] * (view.ndim - 1), math.lcm(self._config.cols, self._config.alignment)]
        parts, smallest = multiple, list(map(min, units, view.shape))
        if most_bytes is not None and self._bytes(view, smallest) > most_bytes:
            raise CapacityError(
                "the scratchpad has no room for the slots of an exchange: free some tiles"
            )
        while True:
            block, left = [], parts
            for size, unit in zip(view.shape, units, strict=True):
                block.append(min(ceil_div(size, unit * left) * unit, size))
                left = max(left // ceil_div(size, block[-1]), 1)
            if most_bytes is None or (size := self._bytes(view, block)) <= most_bytes:
                return block
            parts = round_up(max(parts + 1, parts * size // most_bytes), multiple)

    def _chunks(self, view: View, most_bytes: int | None, multiple: int = 1) -> Iterator[_Index]:
        cuts = (
            [slice(start, start + step) for start in range(0, size, step)]
            for size, step in zip(view.shape, self._block(view, most_bytes, multiple), strict=True)
        )
        return itertools.product(*cuts)

    def _pieces(self, view: View, multiple: int, most_bytes: int) -> list[_Index]:
        """Chunks in a multiple of some number. The last repeats, so every step keeps its length."""
        chunks = list(self._chunks(view, most_bytes, multiple))
        return chunks + chunks[-1:] * (-len(chunks) % multiple)

    def _exchange(self, steps: Sequence[Step], members: Sequence[Member], chunk: View) -> Exchange:
        config, chips = self._config, self._chips
        beats = ceil_div(chunk.size * chunk.dtype.itemsize, config.bus_bytes)
        cycles = _HANDOVER_CYCLES + beats * _PASSES
        if len({each.core // config.cores for each in members}) > 1:
            cycles += chips.latency + round(beats * chips.beat_cycles(config))
        held = [each.slots for each in members]
        return Exchange([step for step in steps if step], cycles, held)


def _in_main_memory(view: View) -> bool:
    return isinstance(view, Buffer)


def _merged(programs: Iterator[Sequence[Step]]) -> list[Step]:
    """The steps of several members, or ways, side by side."""
    return [[call for step in steps for call in step] for steps in zip(*programs, strict=True)]
