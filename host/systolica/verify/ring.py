"""Random programs on a ring of chips: on the RTL, on the model backend, and step by step.

The last needs no signal, so it also judges those that the runtime derives.
"""

import random
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from systolica_hw.spec.chips import Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import Error, InputError
from systolica_hw.spec.geometry import round_up
from systolica_hw.spec.isa import MAX_SIGNALS, Command, Load, Signal
from systolica_hw.spec.memory_model import PAGE_BYTES, MemoryModel
from systolica_hw.spec.registers import Control, Fault, Register, Status
from systolica_sim.verilator import VerilatorLink

from ..disassembler import disassemble
from ..errors import FaultError
from ..model.link import ModelLink
from ..runtime.control.ring import ring_bytes
from ..runtime.control.timeout import Timeout
from ..runtime.memory.views import Tile
from ..runtime.races import find_races
from ..runtime.runtime import Runtime
from .arena import ARENA_BYTES
from .bench import MismatchError, expect, expect_bytes
from .coverage import bins_hit
from .jobs import Job, Outcome, Run
from .link_coverage import STOPS, RingSeen
from .sequential import Sequential, within
from .traffic import Exchange, Issue, Meeting, Place, Step, Traffic

__all__ = ["RING", "RingJob", "check_ring"]

RING = "ring.program"
"""The name of its runs."""

_WATCHED_BYTES = 4096
_WHOLE_PROGRAM = 1024
"""More commands than one core is ever given."""


def check_ring(config: Config, chips: int, simulator: str) -> None:
    """Raise unless so many chips can be verified together."""
    Chips(chips).check(config)
    if chips == 1:
        return
    if simulator != "verilator":
        raise InputError(f"{simulator} simulates one chip: choose verilator, or leave out --chips")
    if (least := _arenas(config)[-1].stop.bit_length()) > config.addr_bits:
        raise InputError(f"the programs for several chips need addr_bits of at least {least}")


@dataclass(frozen=True)
class RingJob(Job):
    """Each of its runs is one program, on `chips` that are fresh from power-on."""

    chips: int = 2

    def build(self) -> None:
        VerilatorLink(self.config, MemoryModel(), verilog=self.verilog).close()

    def __call__(self) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for run in self.runs:
            outcomes.append(self._run(run))
            if self.stop_at_failure and outcomes[-1].failure:
                break
        return outcomes

    def _run(self, run: Run) -> Outcome:
        config, rng, start = self.config, random.Random(f"{run.case} {run.seed}"), time.monotonic()
        chips = Chips(
            self.chips,
            latency=rng.choice([1, 2, 7, 40, 200]),
            width=config.bus_bytes * rng.choice([0.15, 0.5, 0.8, 1, 1]),
            stall=rng.choice([0.01, 0.1, 0.3, 0.6]),
        )
        memory = MemoryModel(
            latency=rng.choice([2, 2, 5, 32, 100]),
            stall=rng.choice([0.0, 0.0, 0.05, 0.2, 0.5]),
            seed=rng.getrandbits(60),
            size=_arenas(config)[-1].stop,
        )
        stops = rng.choices(list(STOPS), k=rng.choice([0, 0, 1, 1, 2]))
        with VerilatorLink(
            config, memory, verilog=self.verilog, trace=self.trace, chips=chips
        ) as link:
            rtl, outcome = None, Outcome(run)
            try:
                rtl = _Ring("the RTL", link.links, config, memory, chips)
                steps = _compare(rtl, stops, rng)
                commands = [each for program in rtl.programs for each in program]
                hit = bins_hit(config, commands, RingSeen(config, steps, stops))
                outcome = replace(outcome, bins=frozenset(hit))
            except Exception as error:
                # One of our errors explains itself. Any other needs its traceback, and its seed.
                cause = error if isinstance(error, Error) else traceback.format_exc().strip()
                failure = f"{cause}\nThe links were {chips}"
                outcome = Outcome(run, failure, program=rtl.listing() if rtl else "")
            return replace(outcome, cycles=link.cycle, seconds=time.monotonic() - start)


class _Ring:
    """The runtime on one backend's chips."""

    def __init__(
        self, name: str, links: Sequence[Any], config: Config, memory: MemoryModel, chips: Chips
    ) -> None:
        self.name, self.links, self.config = name, links, config
        self.runtime = Runtime(links, config, memory, chips, serial=False, timed=False)
        self.programs: list[list[Command]] = []
        """What each core was given, with the waits and signals that were derived."""
        self._patience = 4 * Timeout(config, memory, chips).overhead
        self._words = []
        for core in self.runtime.cores[:: config.cores]:
            size = config.cores * ARENA_BYTES
            with core.empty(core.available() - size, np.uint8):
                self._words.append(core.empty(size // 4, np.int32))
        self._tiles: list[Tile] = []

    def start(self, traffic: Traffic, images: Sequence[bytes]) -> None:
        """Give each chip its data, and leave exchanges only their own room in each scratchpad."""
        for words, image in zip(self._words, images, strict=True):
            words.write(np.frombuffer(image, "<i4"))
        while self._tiles:
            self._tiles.pop().free()
        for core, drawn in zip(self.runtime.cores, traffic.cores, strict=True):
            with core.scratchpad(drawn.kept.start, np.uint8):
                self._tiles.append(core.scratchpad(len(drawn.kept) // 4, np.int32))

    def play(self, steps: Iterable[Step], pause: Callable[[], None] = lambda: None) -> None:
        """Enqueue steps, with a `pause` after each, and wait for them."""
        with ExitStack() as stack:
            self.programs = [stack.enter_context(x.stream.recording()) for x in self.runtime.cores]
            for step in steps:
                self.enqueue(step)
                pause()
            self.runtime.submit().wait()

    def enqueue(self, step: Step) -> None:
        """Make a step's calls."""
        cores = self.runtime.cores
        match step:
            case Issue(core, command, keep_waits):
                cores[core].stream.enqueue(command, keep_waits=keep_waits)
            case Meeting(chip):
                for each in cores[chip * self.config.cores :][: self.config.cores]:
                    each.stream.barrier()
            case Exchange("send", (sender, receiver), sources, results):
                cores[sender].stream.send(self._view(sender, sources[0]), receiver)
                cores[receiver].stream.receive(self._view(receiver, results[1]), sender)
            case Exchange(kind, members, sources, results):
                for core, source, result in zip(members, sources, results, strict=True):
                    views = self._view(core, result), self._view(core, source)
                    getattr(cores[core].stream, kind)(*views, members)

    def stop(self, how: str, steps: Sequence[Step], rng: random.Random) -> None:
        """Cut steps short in one of the `STOPS`, which must halt every chip."""
        runtime, core = self.runtime, rng.choice(self.runtime.cores)
        link, fault = self.links[core.chip], STOPS[how]
        culprits: dict[Fault | None, Sequence[Command]] = {
            Fault.DECERR: [Load(address=_arenas(self.config)[-1].stop)],
            Fault.OVERFLOW: [Signal(core=core.index % self.config.cores)] * 2 * (MAX_SIGNALS + 1),
        }
        place, event = rng.randint(0, len(steps)), None
        try:
            for step in *steps[:place], *(Issue(core.index, x) for x in culprits.get(fault, ())):
                self.enqueue(step)
            event = runtime.submit()
            if fault in culprits:
                event.wait()
                raise MismatchError(f"on {self.name}, {how} raised no error")
        except FaultError as error:
            found = error.fault, error.core
            expect(f"on {self.name}, the fault and its core", found, (fault, core.index))
            if event is None:
                # Full rings started early. The next submit would report the rest as dropped.
                runtime.stream.cancel()
            return
        for _ in range(rng.randrange(400)):
            link.read_register(Register.STATUS)
        if how == "a link that goes down" and isinstance(link, VerilatorLink):
            link.set_link(False)
            link.read_register(Register.STATUS)
            link.set_link(True)
            self._await_faults(self.links, how)
        elif fault:
            link.write_register(Register.CONTROL, Control.RESET)
            self._await_faults([each for each in self.links if each is not link], how)
        runtime.stream.cancel()

    def compare(self, reference: Sequential, traffic: Traffic) -> None:
        """Raise unless every chip's main memory, with the dumps in it, is right."""
        config, chips = self.config, self.runtime.chips

        def check(chip: int, what: str, window: range, address: int) -> None:
            found = self.links[chip].read_memory(address, len(window))
            wanted = reference.memories[chip].read(address, len(window))
            expect_bytes(window, found, wanted, f"on {self.name}, in {what}, ")

        for core in range(len(traffic.cores)):
            for space, window, address in traffic.dumps(core):
                what = f"the {space.name.lower()} of {chips.name(config, core)}"
                check(core // config.cores, what, window, address)
        whole = range(_arenas(config)[0].start, _arenas(config)[-1].stop)
        for chip, link in enumerate(self.links):
            check(chip, f"main memory of chip {chip}", whole, whole.start)
            expect(f"on {self.name}, STATUS of chip {chip}", link.read_register(Register.STATUS), 0)

    def listing(self) -> str:
        """The latest `programs`."""
        name = self.runtime.chips.name
        lines = (
            f"{name(self.config, core)}, {position}: {disassemble(command)}"
            for core, program in enumerate(self.programs)
            for position, command in enumerate(program)
        )
        return "\n".join(lines)

    def _view(self, core: int, place: Place) -> Any:
        words = self._words[core // self.config.cores] if place.space is None else self._tiles[core]
        return within(words[(place.address - words.address) // 4 :], place)

    def _await_faults(self, links: Sequence[Any], cause: str) -> None:
        for link in links:
            reads = (link.read_register(Register.STATUS) for _ in range(self._patience))
            if not any(status & Status.FAULTED for status in reads):
                chip = self.links.index(link)
                raise MismatchError(f"on {self.name}, chip {chip} did not stop after {cause}")
            expect(f"FAULT after {cause}", link.read_register(Register.FAULT), int(Fault.LINK))


def _compare(rtl: _Ring, stops: Sequence[str], rng: random.Random) -> list[Step]:
    """Cut a program short in each of `stops`. Then run one whole, and return its body."""
    config, memory, chips = rtl.config, rtl.runtime.memory, rtl.runtime.chips
    # The host leaves out the signals for what it has seen finish, and `find_races` cannot know of
    # that. So the model's rings hold the whole program, and none of it starts early.
    roomy = _roomy(config)
    model = _Ring("the model", ModelLink(roomy, memory, chips).links, roomy, memory, chips)

    def pause() -> None:
        if rng.random() < 0.03:
            event = rtl.runtime.submit()
            if rng.random() < 0.7:
                rng.choice([event.wait, event.poll])()

    with closing(rtl.runtime), closing(model.runtime):
        for how in *stops, None:
            traffic = Traffic(config, chips, rng, _arenas(config), _WATCHED_BYTES)
            images = [
                b"".join(core.arena() for core in traffic.cores[first:][: config.cores])
                for first in range(0, len(traffic.cores), config.cores)
            ]
            prologue = list(traffic.prologue())
            body = list(traffic.body(20 if how else 60, exchanges=True))
            for ring in model, rtl:
                ring.start(traffic, images)
                if how:
                    ring.play(prologue)
                    ring.stop(how, body, random.Random(images[0]))

        steps = [*prologue, *body, *traffic.epilogue()]
        reference = Sequential(config, chips, _arenas(config)[0].start, images)
        for step in steps:
            reference.run(step)
        model.play(steps)
        rtl.programs = model.programs
        if races := find_races(model.programs, config, chips):
            raise MismatchError(f"the derived programs have a {races[0]}")
        model.compare(reference, traffic)
        rtl.play(steps, pause)
        rtl.compare(reference, traffic)
    return body


def _roomy(config: Config) -> Config:
    return config.replace(ring_commands=max(config.ring_commands, _WHOLE_PROGRAM))


def _arenas(config: Config) -> list[range]:
    """One for each core of a chip. They end its main memory."""
    start = round_up(ring_bytes(_roomy(config)), PAGE_BYTES)
    starts = range(start, start + config.cores * ARENA_BYTES, ARENA_BYTES)
    return [range(each, each + ARENA_BYTES) for each in starts]
