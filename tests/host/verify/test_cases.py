"""Rehearses the cases on the model, in configurations too large or too many to simulate.

This finds a case whose own commands are illegal there, or whose faults are no faults.
"""

import random
from collections import Counter
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest

from systolica.model.link import ModelLink
from systolica.model.matmul import run_matmul
from systolica.runtime.ordering.regions import regions
from systolica.verify.arena import SOURCE_BYTES, Layout
from systolica.verify.bench import Bench
from systolica.verify.cases import CASES, bus
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.isa import Command, Load, Matmul, Space, Store
from systolica_hw.spec.limits import geometry
from systolica_hw.spec.memory_model import MemoryModel

SMALL = {"scratchpad_kib": 1, "accumulator_kib": 1, "ring_commands": 4, "rescale_channels": 128}
ICEBREAKER = PRESETS["icebreaker"]
CONFIGS = {
    "least": Config(rows=1, cols=1, bus_bits=32, addr_bits=16, max_burst_beats=1, **SMALL),
    "largest": Config(rows=64, cols=64, bus_bits=512, addr_bits=64, max_burst_beats=256),
    "wide": Config(rows=1, cols=64, bus_bits=32, **SMALL),
    "wide and odd": Config(rows=4, cols=43, bus_bits=512, scratchpad_stores=False, **SMALL),
    "tall": Config(rows=64, cols=1, scratchpad_kib=16, accumulator_loads=False, ring_commands=8),
    "cores": Config(rows=2, cols=3, cores=3, dataflow="os", **SMALL),
    "links": Config(rows=2, cols=3, cores=2, links=True, **SMALL),
    "int4": Config(rows=2, cols=6, dtype="int4", **SMALL),
    "aligned int4": ICEBREAKER.replace(dtype="int4", cell_cols=1),
    "wide int16": Config(rows=2, cols=40, dtype="int16", dataflow="os", scratchpad_kib=2),
    "widest int16": Config(rows=2, cols=64, dtype="int16"),
    "aligned bfloat16": ICEBREAKER.replace(dtype="bfloat16", cell_cols=1, scratchpad_kib=1),
    "float8": Config(rows=3, cols=2, dtype="float8_e5m2", dataflow="os", **SMALL),
    "aligned by 16": ICEBREAKER.replace(rows=16, cols=16, bus_bits=128, **SMALL),
    "aligned by 64": ICEBREAKER.replace(rows=64, cols=64, bus_bits=512, scratchpad_kib=16),
}
NEED_TIMING = "registers.", "engines.", "resets.", "links.", "faults.other"


class Stand(ModelLink):
    main_memory = idle = Mock()

    def read_registers(self, offsets):
        return {offset: self.read_register(offset) for offset in offsets}


class Rehearsal(Bench):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sources = set()

    def _compare_counters(self):
        return Counter()

    def target(self, size):
        """A place that was taken before a check is given out again, which would hide a result."""
        address = super().target(size)
        assert address + size <= self.layout.arena.stop
        for command in self._pending:
            assert not isinstance(command, Store) or command.address != address, command
        return address

    def source(self, size, step=0):
        """The last place there is, from which a load of more than `size` leaves the sources."""
        address, step = super().source(size, step), step or self.config.bus_bytes
        address += (self.layout.arena[SOURCE_BYTES - size] - address) // step * step
        self.sources.update(range(address, address + size))
        return address

    def issue(self, core, command, keep_waits):
        """Beyond the sources lie the targets, which a case may have told to answer with errors."""
        if isinstance(command, Load) and command.address in self.sources:
            for region in regions(command, self.config):
                if region.space is None:
                    assert region.stop <= self.layout.arena[SOURCE_BYTES], command
        super().issue(core, command, keep_waits)


class WaryRehearsal(Rehearsal):
    """Fails if a smuggled command without waits could read on-chip bytes that have no value yet."""

    def smuggle(self, command):
        if command.waits == Command().waits:
            written = {
                (region.space, byte)
                for finished in self.compared
                for region in regions(finished, self.config)
                if region.writes and region.size == region.stop - region.start
                for byte in range(region.start, region.stop)
            }
            for region in regions(command, self.config):
                if region.space is not None:
                    stop = min(region.stop, geometry(self.config, region.space).size)
                    touched = {(region.space, byte) for byte in range(region.start, stop)}
                    assert touched <= written, f"{command} touches unwritten {region.space.name}"
        return super().smuggle(command)


class ProductRehearsal(Rehearsal):
    """Starts with every byte of the scratchpads at one value, and notes what each product gives."""

    def __init__(self, *arguments, unwritten):
        super().__init__(*arguments)
        self.products = []
        for model in self._models:
            model.chip[Space.SCRATCHPAD][:] = unwritten

    def issue(self, core, command, keep_waits):
        if isinstance(command, Matmul):
            chip = self._models[core].chip
            sums = np.zeros_like(chip[Space.ACCUMULATOR])
            run_matmul(self.config, chip | {Space.ACCUMULATOR: sums}, command)
            self.products.append((command, hash(sums.tobytes())))
        super().issue(core, command, keep_waits)

    def compare_memory(self):
        """The device's scratchpad starts with other values."""


@pytest.fixture(autouse=True)
def no_timing(monkeypatch):
    """All that the bus's cases expect themselves is about time, which the model does not keep."""
    monkeypatch.setattr(bus, "expect", Mock())


def rehearse(config, name, kind=Rehearsal):
    rng = random.Random(name)
    layout = Layout.draw(config, rng)
    memory = MemoryModel(seed=100, base=layout.memory.start, size=len(layout.memory))
    observer = Mock(**{"bus.quiet": True, "seen.most_reads": 0, "seen.most_writes": 0})
    bench = kind(None, Stand(config, memory), observer, config, memory, layout, rng)
    try:
        bench.start()
        CASES[name].body(bench)
    except Exception as error:
        error.add_note(f"in {name}")
        raise
    return bench


def untimed(config):
    names = (name for name, case in CASES.items() if case.needs(config))
    return [x for x in names if not x.startswith(NEED_TIMING) and not x.endswith("_errors")]


@pytest.mark.slow
@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_cases_suit_the_configuration(config):
    for name in untimed(config):
        rehearse(config, name)


@pytest.mark.parametrize(
    "config",
    [ICEBREAKER, pytest.param(CONFIGS["links"], marks=pytest.mark.slow)],
    ids=["icebreaker", "links"],
)
def test_products_read_only_what_has_been_written(config):
    """In Icarus, weights that are X would stay in the array, and spoil a later run's products."""
    for name in untimed(config):
        first, second = (
            rehearse(config, name, partial(ProductRehearsal, unwritten=value)).products
            for value in (0, 0x41)
        )
        assert first == second, name


@pytest.mark.parametrize("name", ["bus.in_flight", "bus.full_rate", "bus.stalls"])
def test_a_case_may_fill_more_rows_than_the_arena_has_sources_for(name):
    commands = rehearse(CONFIGS["widest int16"], name).compared
    assert SOURCE_BYTES in {each.shape[0] for each in commands if isinstance(each, Load)}


def test_a_product_that_fills_the_accumulator_loads_only_sources():
    """Its operands take a whole row of the scratchpad, which here is wider than its sums."""
    bench = rehearse(CONFIGS["tall"], "faults.bad_opcode")
    bench.fill(Space.ACCUMULATOR, 0, 1)
    bench.check()
    load, product = bench.compared[-2:]
    assert isinstance(product, Matmul)
    assert load.address + load.shape[0] == bench.layout.arena[SOURCE_BYTES]


def test_stores_start_as_far_into_a_wide_row_as_a_command_can_say():
    config = CONFIGS["wide int16"]
    commands = rehearse(config, "transfers.store_offsets").compared
    assert 240 <= max(each.chip_offset for each in commands) < 256 < config.accumulator.row_bytes


@pytest.mark.parametrize("engine", ["load", "matrix", "vector", "store"])
@pytest.mark.parametrize("config", [Config(rows=3, cols=5), CONFIGS["least"]], ids=["3x5", "least"])
def test_stray_commands_touch_only_what_has_been_written(config, engine):
    rehearse(config, f"faults.{engine}_addresses", WaryRehearsal)
