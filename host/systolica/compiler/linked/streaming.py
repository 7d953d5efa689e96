"""A model as a pipeline: its stages on one core each, and inputs that stream through them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from systolica_hw.spec.chips import Chips, require_links
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Command, Load, Transfer
from systolica_hw.spec.memory_model import MemoryModel

from ...errors import CapacityError
from ...ir import Graph, Tensor, sides
from ...runtime.arrays import as_integer
from ...runtime.elements import per_byte
from ...runtime.loader import NO_SEGMENT
from ...runtime.memory.memories import buffer_bytes, dense_layout
from ...runtime.ordering.dependencies import Dependencies
from ..builder import WORKSPACE, Instruction
from ..compilation import Compilation
from ..copying import Copy
from ..cost.links import linked_finishes
from ..cost.replay import Prediction
from ..cost.timeline import timeline
from ..cost.timing import Timing
from ..cost.usage import Usage
from ..executable import Executable
from ..passes.waits import ordered
from ..pipeline import legalised, port_of
from ..program import PIPELINE, Layer, Port, Section
from ..target import Target
from .cuts import Cuts
from .program import LinkedProgram, Repetitive, Steps
from .stage import TURNS, Stage, compile_stage

__all__ = ["MAX_INPUTS", "Pipeline", "StageSummary"]

MAX_INPUTS = 10**9


class StageSummary(NamedTuple):
    """What reports say of one stage."""

    core: int
    layers: range
    """The numbers of the graph's nodes in it, from 1. A cut may pass through one."""
    macs: int
    kept_bytes: int
    """Of constants, which it loads once."""
    sent_bytes: int
    """To the next stage, for each input."""
    spilled_bytes: int
    """Of the tensors that have no room on chip, and so lie in main memory."""
    predicted_cycles: int
    """For each input, if it never had to wait for another stage."""


class Pipeline:
    """A graph that is cut into stages and compiled, for any number of inputs."""

    def __init__(self, graph: Graph, target: Target, chips: Chips) -> None:
        require_links(target.config, "a pipeline")
        self.graph, self.target, self.chips = graph, target, chips
        self._whole = whole = _checked(legalised(graph, target))
        self._cuts = Cuts(whole, chips)
        self._stages = self._compiled()
        self._firsts = np.cumsum([0, *(len(x.work.memory.segments) for x in self._stages)]).tolist()
        """The number of each stage's first segment."""
        self._pitches = {
            port.segment: _pitch(port.stored, target.config)
            for ports in self._ports
            for port in ports
        }

    @cached_property
    def stages(self) -> list[StageSummary]:
        """Each stage, in order."""
        return [self._summary(core, stage) for core, stage in enumerate(self._stages)]

    def executable(self, count: int) -> Executable:
        """The program for so many inputs. Its inputs and outputs gain a first axis of that size."""
        count, config = as_integer("the number of inputs", count, 1, MAX_INPUTS), self.target.config
        segments = [
            segment._replace(chip=core // config.cores)
            for core, stage in enumerate(self._stages)
            for segment in stage.work.memory.segments
        ]
        inputs, outputs = ([_stacked(port, count) for port in ports] for ports in self._ports)
        for port in *inputs, *outputs:
            size = buffer_bytes(config, port.stored.shape, port.stored.dtype)
            segments[port.segment] = segments[port.segment]._replace(size=size)
        ops = self._whole.ops
        # Only the arrays bound it, since neither weights nor intermediates pass over the bus.
        products = ([ops[n] for n in stage.nodes if ops[n].macs] for stage in self._stages)
        limit = max(sum(op.cycles(config) for op in own) for own in products)
        shape = sides(*[*inputs, *outputs][0].tensor.shape)
        layer = Layer(
            "pipeline", PIPELINE, shape, count * sum(op.macs for op in ops), count * limit
        )
        kernel = _Streaming(self, count, layer.macs)
        section = Section(0, generate=lambda: self.steps(count), kernel=kernel)
        return Executable(config, segments, inputs, outputs, [layer], [section], chips=self.chips)

    def steps(self, count: int) -> Steps:
        """The commands for so many inputs."""
        program = LinkedProgram(self.target.config, self.chips)
        for core, stage in enumerate(self._stages):
            program.add(core, self._placed(stage.prologue, core, 0))
        for number in range(count):
            for core, stage in enumerate(self._stages):
                body = stage.bodies[number % TURNS]
                program.add(core, self._placed(body.reading, core, number))
                if core and number + TURNS < count:
                    program.signals.credit(core, core - 1)
                program.add(core, self._placed(body.rest, core, number))
            if number == count - 1:
                program.signals.settle()
            yield program.take()

    def prologues(self) -> list[list[Command]]:
        """What each stage loads once."""
        return [[each.command for each in stage.prologue] for stage in self._stages]

    def _compiled(self) -> list[Stage]:
        """The last stage comes first, since each sends to where the next has put its inputs."""
        unfit: list[range] = []
        known: dict[tuple[range, ...], Stage] = {}
        while True:
            cuts, stages = self._cuts.best(unfit), list[Stage]()
            for core in reversed(range(len(cuts))):
                route = self.chips.route(self.target.config, core, core + 1) if stages else None
                following = (stages[0], route) if route else None
                try:
                    if (key := (range(core), *cuts[core:])) not in known:
                        known[key] = compile_stage(self._whole, self._cuts, cuts[core], following)
                except CapacityError:
                    unfit.append(cuts[core])
                    break
                stages.insert(0, known[key])
            else:
                return stages

    @cached_property
    def _ports(self) -> tuple[list[Port], list[Port]]:
        """Those of one input."""

        def port(outside: Tensor, inside: Tensor) -> Port:
            position = self._cuts.first.get(inside, 0)
            core = next(n for n, stage in enumerate(self._stages) if position in stage.nodes)
            own = port_of(self._stages[core].work, outside, inside)
            return own._replace(segment=self._firsts[core] + own.segment)

        source, graph = self.graph, self._whole.graph
        inputs = list(map(port, source.inputs, graph.inputs))
        return inputs, list(map(port, source.outputs, graph.outputs))

    def _placed(self, own: Iterable[Instruction], core: int, number: int) -> Iterator[Instruction]:
        """A stage's instructions among all the segments, for the input of some number."""
        for each in own:
            if each.segment == NO_SEGMENT:
                yield each
                continue
            command, segment = each.command, self._firsts[core] + each.segment
            if distance := number * self._pitches.get(segment, 0):
                assert isinstance(command, Transfer)
                address = (command.address + distance) % (1 << self.target.config.addr_bits)
                command = replace(command, address=address)
            yield Instruction(command, segment)

    def _summary(self, core: int, stage: Stage) -> StageSummary:
        whole, config = self._whole, self.target.config
        ops = whole.ops[stage.nodes.start : stage.nodes.stop]
        loads = (each.command for each in stage.prologue if each.segment != WORKSPACE)
        sent = self._cuts.crossing(stage.nodes.stop)
        return StageSummary(
            core=core,
            layers=range(whole.layers[ops[0]] + 1, whole.layers[ops[-1]] + 2),
            macs=sum(op.macs for op in ops),
            kept_bytes=sum(math.prod(each.shape) for each in loads if isinstance(each, Load)),
            sent_bytes=sum(
                each.size * each.dtype.itemsize // per_byte(each.dtype) for each in sent
            ),
            spilled_bytes=stage.work.memory.segments[WORKSPACE].size,
            predicted_cycles=_period(stage, config, self.target.memory),
        )


class _Streaming(Repetitive):
    """The cost of so many inputs."""

    sampled = 2 * TURNS, 4 * TURNS

    def __init__(self, pipeline: Pipeline, count: int, macs: int) -> None:
        self.config, self.length = pipeline.target.config, count
        self._pipeline, self._macs = pipeline, macs

    def sample(self, parts: int) -> Steps:
        return self._pipeline.steps(parts)

    def usage(self, memory: MemoryModel) -> Usage:
        return self._usage(memory)

    def predict(self, memory: MemoryModel, serial: bool) -> Prediction:
        """Each core is timed as if it had the bus to itself, as it has once the weights are in."""
        config, chips, timing = self.config, self._pipeline.chips, Timing(self.config, memory)
        figures = []
        for programs in self._samples:
            finishes = linked_finishes(programs, timing, chips, serial=serial)
            chip_beats = np.add.reduceat(
                [timing.beats(each) for each in programs], range(0, len(programs), config.cores)
            )
            busiest = max(
                chip_beats.max() * timing.beat, chip_beats.sum(1).max() * timing.shared_beat
            )
            end = max(max(own, default=0) for own in finishes)
            figures.append([end, busiest, *chip_beats.sum(0), sum(map(len, programs))])
        end, busiest, read, written, commands = map(round, self._extrapolated(figures))
        first, *others = (timing.beats(x)[0] for x in self._pipeline.prologues()[: config.cores])
        delay = round(sum(min(first, each) for each in others) * timing.beat)
        traffic = read * config.bus_bytes, written * config.bus_bytes
        return Prediction.of(config, max(end + delay, busiest), self._macs, *traffic, commands)


def _checked(work: Compilation) -> Compilation:
    """Raise unless a graph can be a pipeline. Every output is then written by a node."""
    graph, remedy = work.graph, "use --mapping data"
    if not work.target.fuse:
        raise InputError(f"a pipeline keeps its tensors on chip, so it cannot be unfused: {remedy}")
    if graph.state:
        raise InputError(f"a model with state cannot work on several inputs at once: {remedy}")
    for op in work.ops:
        if op.parameters:
            raise InputError(f"{work.label(op)} has commands that follow its inputs: {remedy}")
    written = {tensor for op in work.ops for tensor in op.outputs}
    copies = {tensor: Copy.of(tensor) for tensor in graph.outputs if tensor not in written}
    layers = dict(work.layers) | dict.fromkeys(copies.values(), len(work.source.nodes) - 1)
    outputs = [copies[each].output if each in copies else each for each in graph.outputs]
    return replace(work, graph=Graph(graph.inputs, list(layers), outputs), layers=layers)


def _stacked(port: Port, count: int) -> Port:
    return port._replace(
        tensor=port.tensor.stacked(count),
        quantised=port.quantised and port.quantised.stacked(count),
    )


def _pitch(tensor: Tensor, config: Config) -> int:
    """The bytes from one input's to the next's."""
    layout, _ = dense_layout((1, *tensor.shape), tensor.dtype, config.alignment)
    return layout.axes[0].stride // per_byte(tensor.dtype)


def _period(stage: Stage, config: Config, memory: MemoryModel) -> int:
    """The cycles that a further input takes a stage that runs alone."""
    earlier, timing = Dependencies(config), Timing(config, memory)
    turns = [each for body in stage.bodies for each in (*body.reading, *body.rest)]
    times = timeline(ordered(turns * 2, earlier, config).decoded(), timing)
    first, both = (
        max((x.finish for x in each), default=0) for each in (times[: len(turns)], times)
    )
    return round((both - first) / TURNS)
