"""What a plan's actions cost when nothing is in their way.

Each kind of action is lowered once, on no device, so the commands that are timed are the real ones.
"""

from collections.abc import Hashable
from typing import Any

from systolica_hw.spec.isa import Engine, Matmul, Transfer
from systolica_hw.spec.limits import geometry

from ...runtime.memory.views import Buffer, Tile
from ...runtime.rescale import Rescale
from ..builder import ProgramBuilder, tile_at
from ..schedule.actions import Action, Slot
from ..schedule.lowering import Lowering, Operands
from ..schedule.neighbours import Neighbours
from ..schedule.plan import Plan, arrays
from .timing import Timing
from .usage import Usage, usage_of

__all__ = ["Costs", "Lowered", "Usages"]

Lowered = dict[Hashable, list[Any]]
"""The costs of actions, which an operator's schedules share on one configuration and memory."""


class Costs:
    """Allocates a plan's tiles on an empty device, or raises as a run would."""

    def __init__(
        self, plan: Plan, timing: Timing, lowered: Lowered, neighbours: Neighbours
    ) -> None:
        config = plan.config
        self._plan, self._nest, self._timing, self._lowered = plan, plan.nest, timing, lowered
        self._core, self._neighbours = ProgramBuilder(config), neighbours
        self._lowering = Lowering(self._core, plan, self._operands())
        self._period = config.bus_bits // min(config.format.bits, 8)
        self.table_slots = self._lowering.table_slots
        self.kinds: dict[Hashable, list[Any]] = {}
        """The costs of each kind of action so far, for which the first of that kind stands."""
        self._banks: dict[Slot, int] = {}

    def of(self, action: Action) -> list[Any]:
        """The costs of an action's commands."""
        return self.product(action) if action.engine is Engine.MATRIX else self.transfer(action)

    def product(self, action: Action) -> list[Any]:
        """The costs of a product's commands, which depend only on its sizes."""
        assert action.stored
        kind = (
            action.accumulate,
            *map(len, action.block.values()),
            *map(len, action.stored.values()),
        )
        if (costs := self.kinds.get(kind)) is None:
            costs = self.kinds[kind] = self._lower(action, kind)
        return costs

    def transfer(self, action: Action) -> list[Any]:
        """Those of a load or a store, by its sizes, its padding, and its place in a beat."""
        block, tensor = action.block, action.writes[0] if action.writes else "c"
        shape: list[Hashable] = [tensor, action.engine, tensor in self._plan.assemblies]
        for dim in self._nest.tensors[tensor]:
            if dim.tap is None:
                shape.append(len(touched := dim.touched(block)))
                continue
            touched, (before, _) = dim.touched(block), dim.padding
            shape += (
                len(touched),
                max(before - touched.start, 0),
                max(touched.stop - before - dim.size, 0),
            )
        kind = *shape, touched.start % self._period
        if (costs := self.kinds.get(kind)) is None:
            part = [block[axis] for axis in self._nest.axes[tensor]]
            costs = self.kinds[kind] = self._lower(action, (self._timing.cores, *kind, *part))
        return costs

    def bank(self, slot: Slot) -> int:
        """The bank that holds the middle of a slot."""
        if slot[0] == "a" and self._neighbours.a_on_chip:
            return 0
        if slot not in self._banks:
            space, addresses = self._lowering.place(slot)
            memory = geometry(self._plan.config, space)
            self._banks[slot] = memory.bank_at(addresses[len(addresses) // 2])
        return self._banks[slot]

    def _lower(self, action: Action, key: Hashable) -> list[Any]:
        schedule = self._plan.schedule
        key = schedule.fused, schedule.packed, schedule.unfolded, key
        if key not in self._lowered:
            self._lowering.emit(self._core.stream, action)
            timing = self._timing
            if action.engine is Engine.STORE and self._neighbours.c_on_chip:
                timing = timing.on_chip
            self._lowered[key] = [
                self._cost(command, timing)
                for command, *_ in self._core.stream.take()
                if isinstance(command, Matmul | Transfer)
            ]
        return self._lowered[key]

    def _cost(self, command: Matmul | Transfer, timing: Timing) -> Any:
        return timing.product(command) if isinstance(command, Matmul) else timing.transfer(command)

    def _operands(self) -> Operands:
        operator = self._plan.schedule.operator
        shapes = arrays(operator, self._plan.config)
        buffers = {name: self._core.empty(*array) for name, array in shapes.items()}
        b = buffers.pop("b")
        a: Buffer | Tile = buffers.pop("a")
        c: Buffer | Tile = buffers.pop("c")
        if self._neighbours.a_on_chip:
            shape = [dim.size + sum(dim.padding) for dim in self._nest.tensors["a"]]
            a = tile_at(self._plan.config, 0, shape, a.dtype)
        if self._neighbours.c_on_chip:
            c = tile_at(self._plan.config, 0, c.shape, c.dtype)
        return Operands(a, b, c, buffers, rescale=Rescale(0, 2) if operator.rescale else None)


class Usages(Costs):
    """The same with a `Usage` in the place of each cost."""

    def _cost(self, command: Matmul | Transfer, timing: Timing) -> Usage:
        return usage_of(command, timing)
