"""A device's cores, main memory and counters: all that operators are built on."""

import functools
from collections import Counter as Tally
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from systolica_hw.spec.chips import ONE_CHIP, Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import round_up
from systolica_hw.spec.isa import COMMAND_BYTES
from systolica_hw.spec.link import Link
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.spec.trace_notes import LayerNote

from .arrays import as_integer, as_real
from .control.counters import Run
from .control.diagnosis import as_built
from .control.driver import Driver
from .control.event import Event
from .control.layer_log import LayerLog
from .control.ring import ring_bytes
from .core import Core
from .memory.allocator import Allocator
from .memory.heap import SharedHeap
from .memory.views import Owner
from .ordering.regions import Region

__all__ = ["Runtime"]


class Runtime(Core):
    """The stream API on a link to each of some `chips`. It also stands for core 0.

    `memory` says how slow main memory may be, and `timed` that the links count cycles. Threads may
    share it.
    """

    def __init__(
        self,
        links: Sequence[Link],
        config: Config,
        memory: MemoryModel,
        chips: Chips = ONE_CHIP,
        *,
        serial: bool,
        timed: bool,
    ) -> None:
        heaps = [_heap(link, config) for link in links]
        rings = [heap.start - ring_bytes(config) for heap in heaps]
        self._driver = driver = Driver(links, config, rings, memory, chips)
        config = functools.reduce(lambda known, link: as_built(link, known), links, config)
        chips.check(config)
        linking = None
        if config.links:
            from .linking import Linking

            driver.linking = linking = Linking(config, chips)
        cores: list[tuple[Owner, Allocator, Region]] = []
        for chip, (link, ring, heap) in enumerate(zip(links, rings, heaps, strict=True)):
            main = (
                Allocator("main memory", heap, COMMAND_BYTES)
                if config.cores == 1
                else SharedHeap(heap, COMMAND_BYTES, driver, chip)
            )
            region = Region.box(None, ring, [1], [ring_bytes(config)], writes=False)
            numbers = range(chip * config.cores, (chip + 1) * config.cores)
            cores += ((Owner(link, driver, core, chip), main, region) for core in numbers)
        super().__init__(config, *cores[0], serial=serial, linking=linking)
        self._others = [Core(config, *each, serial=serial, linking=linking) for each in cores[1:]]
        self._link = link = links[0]
        self._layer_log = LayerLog(link, driver.lock)
        self._serial = serial
        self._memory = memory
        self._timed = timed
        self._counted: Tally[int] = Tally()
        self._measuring = 0
        self._last_run: Run | None = None

    @property
    def memory(self) -> MemoryModel:
        """The main memory that the device was given."""
        return self._memory

    @property
    def chips(self) -> Chips:
        """How many chips it has, and their links."""
        return self._driver.chips

    @property
    def serial(self) -> bool:
        """Whether each command waits for all earlier ones."""
        return self._serial

    @property
    def timed(self) -> bool:
        """Whether the backend counts cycles."""
        return self._timed

    @property
    def cores(self) -> Sequence[Core]:
        """Every core of every chip. The first is the device itself."""
        return (self, *self._others)

    @property
    def lock(self) -> AbstractContextManager[object]:
        """Every call holds it. Hold it around several, to keep other threads from between them."""
        return self._driver.lock

    @property
    def last_run(self) -> Run:
        """What the latest operator or `measure` block cost."""
        if self._last_run is None:
            raise InputError("there is no last run: no operator or `measure` block has finished")
        return self._last_run

    def barrier(self) -> None:
        """Have every core finish its commands so far before any on its chip starts a later one."""
        with self.lock:
            for core in self.cores:
                core.stream.barrier()

    def submit(self) -> Event:
        """Start the enqueued commands of every core, without waiting for any."""
        return self._stream.submit()

    @contextmanager
    def measure(self, macs: int | None = None) -> Iterator[None]:
        """Set `last_run` to the cost of the commands enqueued within. Blocks may nest.

        The device is run until idle at both ends. `macs` replaces the count of the commands' own
        multiply-accumulates, for a kernel in which some are not useful.
        """
        if macs is not None:
            as_real("macs", macs, zero=True)
        with self.lock:
            before, (earlier_commands, earlier_macs) = self._count(), self._enqueued()
            self._measuring += 1
        try:
            yield
        finally:
            with self.lock:
                self._measuring -= 1
        with self.lock:
            counts = {offset: total - before[offset] for offset, total in self._count().items()}
            commands, later_macs = self._enqueued()
            self._last_run = Run.of(
                self.config,
                counts,
                macs=later_macs - earlier_macs if macs is None else macs,
                commands=commands - earlier_commands,
                timed=self._timed,
                chips=self.chips.count,
            )

    @contextmanager
    def layer(self, name: str, number: int | None = None) -> Iterator[None]:
        """Have a trace show each operator or `measure` block within as one layer of this name.

        Without a trace it does nothing. Outside such a block, layers are named as the model or
        the operator names them.
        """
        if not isinstance(name, str):
            raise InputError(f"a layer's name must be text, not {type(name).__name__}")
        note = LayerNote(name, None if number is None else as_integer("number", number, 0, 1 << 31))
        with self._layer_log.named(note):
            yield

    def close(self) -> None:
        """Drop unfinished commands and end every view, without waiting. Twice is harmless."""
        with self.lock:
            self._driver.close()

    def _enqueued(self) -> tuple[int, int]:
        """The commands that all cores have ever been given, and their multiply-accumulates."""
        streams = [core.stream for core in self.cores]
        return sum(each._commands for each in streams), sum(each._macs for each in streams)

    def _count(self) -> Tally[int]:
        """Run until idle, and return the counters' sums over the device's life."""
        self.submit().wait()
        self._counted.update(self._driver.counters.take())
        return self._counted.copy()


def _heap(link: Link, config: Config) -> range:
    """The main memory that is left after a chip's command rings."""
    if link.memory.stop > 1 << config.addr_bits:
        raise InputError(
            f"main memory, {link.memory.start:#x} to {link.memory.stop:#x}, is out of the "
            f"device's reach: with addr_bits = {config.addr_bits} it must end by "
            f"{1 << config.addr_bits:#x}"
        )
    # A ring starts at a multiple of a command, which is also the widest bus's beat.
    start, size = round_up(link.memory.start, COMMAND_BYTES), ring_bytes(config)
    rest = range(start + size, link.memory.stop)
    if rest.stop - rest.start < COMMAND_BYTES:
        rings = "ring alone takes" if config.cores == 1 else "rings alone take"
        raise InputError(
            f"main memory is too small: the command {rings} {size:,} bytes, "
            f"with ring_commands = {config.ring_commands}"
        )
    return rest
