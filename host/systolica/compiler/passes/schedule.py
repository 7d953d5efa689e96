"""Scheduling: each node chooses its blocks within the room that tensors leave, and emits commands.

A node's tiles avoid those of the node before where there is room, so that its weights load and its
first sums form while that one is still finishing. In a stage of a pipeline they avoid those of all
other nodes, as far as the tables have room.
"""

import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Matmul, Space

from ...errors import CapacityError, naming
from ...ir import Tensor
from ...runtime.loader import Segment
from ...runtime.memory.views import Buffer, Tile
from ..builder import CONSTANTS, WORKSPACE, Instruction, MainMemory, ProgramBuilder, Taken
from ..compilation import Compilation, Concessions, Scheduled
from ..kernel import Kernel, LazyKernel
from ..op import Op, Place
from ..search.free_memory import Banks, FreeMemory
from ..site import Site
from ..staging import along, fill
from .layout import is_whole
from .memory import inner

__all__ = ["Concede", "fill_border", "run", "show"]

_MOST_PINNED_TABLES = 7 / 8
"""The share of the tables that a stage's nodes may keep to themselves."""


class Concede(Exception):
    """Some nodes cannot be scheduled where their operands lie. Plan again, with more conceded."""

    def __init__(self, concessions: Concessions) -> None:
        super().__init__()
        self.concessions = concessions


def run(work: Compilation) -> Compilation:
    """Give every node its kernel."""
    scheduler, concessions = _Scheduler(work), work.concessions
    kernels = {}
    for position, op in enumerate(work.ops):
        with naming(work.label(op)):
            try:
                kernels[op] = scheduler.schedule(position, op)
            except InputError as error:
                if not (more := scheduler.concession(position, op, error)):
                    raise
                concessions = concessions.union(more)
    if concessions != work.concessions:
        raise Concede(concessions)
    main, segments = scheduler.main, list(work.memory.segments)
    segments[CONSTANTS] = Segment("constants", len(main.constants), bytes(main.constants))
    segments[WORKSPACE] = Segment("workspace", main.workspace_bytes)
    memory = work.memory._replace(places=scheduler.places, segments=segments)
    return replace(work, kernels=kernels, memory=memory)


def show(work: Compilation) -> str:
    """Each node's commands in number, and the loops that they come from."""
    return "\n".join(
        f"{work.label(op)}: {textwrap.indent(str(work.kernels[op].kernel), '    ').lstrip()}"
        for op in work.ops
    )


def fill_border(core: ProgramBuilder, whole: Tile, image: Place, value: int) -> None:
    """Enqueue the loads that set all of a tile around an image in it."""
    for axis, (before, after) in enumerate(_border(whole, image)):
        for part in slice(before), slice(whole.shape[axis] - after, None):
            fill(core, whole[along(axis, part)], value)


class _Scheduler:
    def __init__(self, work: Compilation) -> None:
        self._work, self._config, plan = work, work.target.config, work.memory
        self.main = MainMemory(self._config, plan.segments[WORKSPACE].size)
        self.places = dict(plan.places)
        for storage in dict.fromkeys(work.storages.values()):
            if storage.root.constant and storage.root.values is not None:
                self.places |= storage.views(self.main.constant(storage.root.values))
        self._unfilled = {work.storages[tensor]: tensor for tensor in plan.borders}
        """The images whose borders no node has filled yet."""
        self._pinned: dict[Space, list[range]] = {Space.SCRATCHPAD: [], Space.BIAS: []}
        """What the nodes so far keep to themselves."""
        self._previous: Taken = {}
        self._busy_bank: int | None = None
        self._follows = False

    def schedule(self, position: int, op: Op) -> Scheduled:
        work = self._work
        later = work.ops[position + 1 : position + 2]
        overlaps = work.target.fuse and work.cores[op] == 1
        site = Site(
            work.target,
            self.main,
            work.cores[op],
            {tensor: self.places[tensor] for tensor in (*op.inputs, *op.outputs)},
            self._padded(op),
            self._live(position),
            self._previous if overlaps else {},
            self._busy_bank,
            follows=overlaps and self._follows,
            precedes=overlaps and any(work.cores[each] == 1 for each in later),
            pinned=bool(work.pinning),
        )
        site, kernel = self._attempt(op, site)
        lazy = kernel if isinstance(kernel, LazyKernel) else None
        core = (lazy.site if lazy else site).cores[0]
        kernel = self._finished(kernel, list(self._fill_borders(op, core)))
        if lazy or (isinstance(kernel, Kernel) and any(kernel.programs)):
            self._previous, self._follows = core.tiles() if overlaps else {}, overlaps
            self._busy_bank = _last_bank(kernel, self._config, self._busy_bank)
        if work.pinning:
            for space, ranges in core.tiles(ever=True).items():
                self._pinned.get(space, []).extend(ranges)
        return Scheduled(kernel, self.main.release(), lazy)

    def concession(self, position: int, op: Op, error: InputError) -> Concessions | None:
        """What might let a node that has failed be scheduled, if anything is left to give up."""
        work = self._work
        self.main.release()
        if isinstance(error, CapacityError) and work.pinning:
            return None
        if isinstance(error, CapacityError) and any(work.memory.live[position].values()):
            return Concessions(roomy=frozenset([op]))
        operands = (t for t in (*op.inputs, *op.outputs) if t not in work.concessions.plain)
        unusual = frozenset(t for t in operands if not self._is_plain(t))
        return Concessions(plain=unusual) if unusual else None

    def _finished(
        self, kernel: Kernel | LazyKernel, borders: list[Instruction]
    ) -> Kernel | LazyKernel:
        """A kernel with the loads that fill its output's borders, and emitted if that is of use.

        Only emitted commands overlap those of other nodes, and are timed just as they run.
        """
        if isinstance(kernel, LazyKernel):
            useful = len(self._work.ops) > 1 or not kernel.is_sampled_truly
            if not borders and not (useful and kernel.length <= kernel.most_emitted):
                return kernel
            kernel = kernel.emitted()
        # Last, because the weights must not queue behind a load that waits for its room.
        first, *others = kernel.programs
        return Kernel([[*first, *borders], *others], kernel.title)

    def _live(self, position: int) -> Taken:
        """What a node's tiles must avoid. Once the tables are nearly full, nodes share the rest."""
        live = self._work.memory.live[position]
        if not self._work.pinning:
            return live
        tables = self._pinned[Space.BIAS]
        while sum(map(len, tables)) > _MOST_PINNED_TABLES * self._config.table.size:
            tables.pop()
        scratchpad = [*live[Space.SCRATCHPAD], *self._pinned[Space.SCRATCHPAD]]
        return {Space.SCRATCHPAD: scratchpad, Space.BIAS: tables.copy()}

    def _attempt(self, op: Op, site: Site) -> tuple[Site, Kernel | LazyKernel]:
        if site.previous and (site.pinned or not _crowded(site.cores[0])):
            with suppress(CapacityError):
                return site, op.schedule(site)
            self.main.release()
        site = site.alone()
        return site, op.schedule(site)

    def _is_plain(self, tensor: Tensor) -> bool:
        place = self.places[tensor]
        given = tensor in self._work.target.layouts
        root = self._work.storages[tensor].root
        return isinstance(place, Buffer) and (given or tensor is root or is_whole(place, root))

    def _padded(self, op: Op) -> Mapping[Tensor, Tile]:
        found = {}
        for tensor, padding in op.borders.items():
            if whole := self._work.memory.borders.get(tensor):
                spare = np.subtract(_border(whole, self.places[tensor]), padding)
                found[tensor] = inner(whole, spare.tolist())
        return found

    def _fill_borders(self, op: Op, core: ProgramBuilder) -> Iterator[Instruction]:
        """Load the zero point around each image that a node is the first to write."""
        for storage in map(self._work.storages.__getitem__, op.outputs):
            if tensor := self._unfilled.pop(storage, None):
                whole = self._work.memory.borders[tensor]
                fill_border(core, whole, self.places[tensor], tensor.zero_point)
        yield from core.stream.take()


def _border(whole: Tile, image: Place) -> list[tuple[int, int]]:
    """The elements before and after each axis of an image, within a row-major tile."""
    first = (image.address - whole.address) // whole.dtype.itemsize
    sides = zip(np.unravel_index(first, whole.shape), whole.shape, image.shape, strict=True)
    return [(int(before), outer - size - int(before)) for before, outer, size in sides]


def _crowded(core: ProgramBuilder) -> bool:
    """Whether the node before has left too little of any memory for the next."""
    config, banks, free = core.config, Banks.of(core.config), FreeMemory.of(core)
    sums = min(half.size for half in free.sums[0]) if free.sums else free.accumulator // 2
    weights = max(banks.weight_bytes // 4, 2 * config.rows * config.cols)
    return (
        core.available(Space.SCRATCHPAD, banks.weights) < weights
        or sums < max(config.accumulator.size // 8, 4 * config.accumulator.row_bytes)
        or free.channels < config.rescale_channels // 2
    )


def _last_bank(kernel: Kernel | LazyKernel, config: Config, earlier: int | None) -> int | None:
    """The accumulator's bank that the latest product so far has written."""
    commands = reversed(kernel.programs[0]) if isinstance(kernel, Kernel) else ()
    rows = (each.command.c_row for each in commands if isinstance(each.command, Matmul))
    return next((row // config.accumulator.bank_rows for row in rows), earlier)
