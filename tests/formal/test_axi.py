"""Every channel that the accelerator drives keeps what it offers until it is taken."""

from functools import partial

import pytest

from systolica_hw.rtl.control.registers import Registers
from systolica_hw.rtl.core import Core
from systolica_hw.rtl.dma.legaliser import Legaliser
from systolica_hw.rtl.dma.store import StoreEngine
from systolica_hw.rtl.parts.streams import Queue, fired
from systolica_hw.rtl.read_arbiter import ReadArbiter
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS

from .harness import implies
from .queues import QueueContents

pytestmark = pytest.mark.formal

SMALL = {"rows": 1, "cols": 1, "scratchpad_kib": 1, "accumulator_kib": 1, "addr_bits": 16}
CONFIGS = {
    "icebreaker": PRESETS["icebreaker"],
    "every_part": Config(**SMALL, bus_bits=32, max_bursts=3, queue_depth=2, prefetch_depth=1),
}
LEAN = PRESETS["icebreaker"].replace(**SMALL, cell_cols=1, retiming=0)


def read_properties(h, block, inside):
    h.claim("ar_holds", h.holds(block.bus.ar))
    h.cover("ar_taken_late", h.taken_late(block.bus.ar))


def write_properties(h, block, store, *, config):
    bus = block.bus
    unanswered = h.count(fired(bus.aw), fired(bus.b), config.max_bursts)
    h.assume("responses_follow_addresses", implies(bus.b.valid, unanswered != 0))
    h.claim("aw_holds", h.holds(bus.aw))
    h.claim("w_holds", h.holds(bus.w))
    h.claim("within_max_bursts", unanswered <= config.max_bursts)
    h.lemma("in_flight", store.front.legaliser["in_flight"] == unanswered)
    h.lemma("receipts", QueueContents(store.receipts, max(2, config.max_bursts)).sound)
    h.cover("aw_taken_late", h.taken_late(bus.aw))
    h.cover("w_taken_late", h.taken_late(bus.w))
    h.cover("answered", fired(bus.b))


def core_properties(h, core, inside, *, config):
    read_properties(h, core, inside.reads)
    write_properties(h, core, inside.store, config=config)


def register_properties(h, registers, inside):
    bus = registers.bus
    h.assume("aw_holds", h.holds(bus.aw))
    h.assume("w_holds", h.holds(bus.w))
    writes, reads = h.count(fired(bus.aw), fired(bus.b), 1), h.count(fired(bus.ar), fired(bus.r), 1)
    waiting = bus.aw.valid & bus.w.valid & ~bus.aw.ready & (writes == 0)
    h.claim("b_holds", h.holds(bus.b))
    h.claim("r_holds", h.holds(bus.r))
    h.claim("address_and_data_together", fired(bus.aw) == fired(bus.w))
    h.claim("one_response_a_write", writes == bus.b.valid)
    h.claim("one_response_a_read", reads == bus.r.valid)
    h.claim("takes_a_write", implies(h.past(waiting), fired(bus.aw)))
    h.claim("takes_a_read", implies(reads == 0, bus.ar.ready))
    h.cover("b_taken_late", h.taken_late(bus.b) & bus.aw.valid & bus.w.valid)
    h.cover("r_taken_late", h.taken_late(bus.r) & bus.ar.valid & (bus.r.p.data != 0))


def store_engine():
    return StoreEngine(LEAN), partial(write_properties, config=LEAN)


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_axi4_proof(solver, config):
    solver.prove(Core(config), partial(core_properties, config=config))


@pytest.mark.parametrize("config", PRESETS.values(), ids=PRESETS)
def test_axi4_lite_proof(solver, config):
    solver.prove(Registers(config), register_properties)


def test_read_covers(solver):
    solver.cover(ReadArbiter(LEAN), read_properties, depth=4)


def test_write_covers(solver):
    solver.cover(*store_engine(), depth=14)


def test_axi4_lite_covers(solver):
    solver.cover(Registers(LEAN), register_properties, depth=6)


def test_an_unregistered_read_address_is_caught(solver, sabotage):
    sabotage(ReadArbiter.elaborate, "skid_depth(self._config, 1)", "0")
    solver.refute(ReadArbiter(LEAN), read_properties, "ar_holds", depth=4)


@pytest.mark.parametrize(
    ("claim", "block", "right", "wrong"),
    [
        ("aw_holds", Legaliser, "m.Elif(fired(self.o))", "m.Elif(self.o.valid)"),
        (
            "w_holds",
            Queue,
            "advance = ~o.valid | o.ready",
            "advance = ~o.valid | o.ready | ~i.valid",
        ),
    ],
)
def test_a_broken_write_channel_is_caught(solver, sabotage, claim, block, right, wrong):
    sabotage(block.elaborate, right, wrong)
    solver.refute(*store_engine(), claim, depth=14)


@pytest.mark.parametrize(
    ("claim", "method", "right", "wrong"),
    [
        ("b_holds", Registers.elaborate, " | bus.b.valid & ~bus.b.ready", ""),
        ("r_holds", Registers._serve_reads, "m.If(fired(requests))", "m.If(requests.valid)"),
    ],
)
def test_a_broken_register_port_is_caught(solver, sabotage, claim, method, right, wrong):
    sabotage(method, right, wrong)
    solver.refute(Registers(LEAN), register_properties, claim, depth=6)
