"""Bursts cover each byte of an extent exactly once, and none crosses 4 KiB.

The harness keeps the bytes that are still owed. Each burst must start at the beat that holds the
first of them and end no later than the beat that holds the last, and the next extent may enter
only when none is left.
"""

from functools import partial

import pytest
from amaranth import Mux, Signal
from amaranth.utils import exact_log2

from systolica_hw.rtl.dma.legaliser import Legaliser
from systolica_hw.rtl.parts.streams import fired
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.isa import Load

from .harness import implies

pytestmark = pytest.mark.formal

PAGE_BYTES = 4096
INCR = 1

CONFIGS = {
    **PRESETS,
    "single_beats": Config(bus_bits=32, addr_bits=19, max_burst_beats=1, max_bursts=3),
    "longer_than_a_page": Config(bus_bits=512, addr_bits=64, max_burst_beats=256),
}


def properties(h, legaliser, inside, *, config):
    i, o, burst = legaliser.i, legaliser.o, legaliser.o.p
    lane_bits = exact_log2(config.bus_bytes)
    outstanding = h.count(fired(o), legaliser.completed, config.max_bursts)
    h.assume("completes_what_was_sent", implies(legaliser.completed, outstanding != 0))
    h.assume("aligned", i.p.address[: exact_log2(config.alignment)] == 0)

    first, owed = Signal(config.addr_bits), Signal(len(i.p.span) + 1)
    skipped = first[:lane_bits]
    size = (burst.len + 1).shift_left(lane_bits)
    settles = fired(o) & (size >= skipped + owed)
    with h.m.If(fired(i)):
        h.m.d.sync += [first.eq(i.p.address), owed.eq(i.p.span + 1)]
    with h.m.Elif(fired(o)):
        h.m.d.sync += [first.eq(burst.addr + size), owed.eq(Mux(settles, 0, skipped + owed - size))]

    def every_burst(name, condition):
        h.claim(name, implies(o.valid, condition))

    page_end = burst.addr[: exact_log2(PAGE_BYTES)] + size
    every_burst("starts_at_the_first_owed", (owed != 0) & (burst.addr == first - skipped))
    every_burst("has_no_needless_beat", size - config.bus_bytes < skipped + owed)
    every_burst("within_a_page", page_end <= PAGE_BYTES)
    every_burst("within_max_burst_beats", burst.len < config.max_burst_beats)
    every_burst("of_whole_beats", (burst.size == lane_bits) & (burst.burst == INCR))
    h.claim("drops_no_byte", i.ready == ((owed == 0) | settles))
    allowed = (owed != 0) & (outstanding < config.max_bursts)
    due = h.past(allowed & ~fired(o)) if config.settle_cycles else allowed
    h.claim("keeps_going", implies(due, o.valid))
    h.claim("within_max_bursts", outstanding <= config.max_bursts)
    h.claim("holds", h.holds(o))

    h.lemma("in_flight", inside["in_flight"] == outstanding)
    h.lemma("active", inside["active"] == (owed != 0))
    h.lemma("beat", implies(owed, inside["beat"] == first[lane_bits:]))
    h.lemma("left", implies(owed, inside["left"] == (skipped + owed - 1)[lane_bits:]))

    def last_burst(condition):
        before = h.past(fired(o) & ~settles & condition)
        return h.past(before) if config.settle_cycles else before

    h.cover("goes_on_past_a_page", settles & last_burst(page_end == PAGE_BYTES))
    h.cover("wraps_around_memory", settles & (burst.addr == 0) & last_burst(1))
    h.cover("longest_burst_taken_late", h.taken_late(o) & (size == config.burst_bytes))
    h.cover("extents_back_to_back", settles & fired(i))


def legaliser(name):
    return Legaliser(CONFIGS[name], Load), partial(properties, config=CONFIGS[name])


@pytest.mark.parametrize("config", CONFIGS)
def test_proof(solver, config):
    solver.prove(*legaliser(config))


@pytest.mark.parametrize("config", CONFIGS)
def test_covers(solver, config):
    solver.cover(*legaliser(config), depth=8)


@pytest.mark.parametrize(
    ("claim", "right", "wrong"),
    [
        ("within_a_page", "room = ~beat[:burst_bits]", "room = beat[:burst_bits] | 15"),
        ("drops_no_byte", "[:lane_bits], config.alignment)", "[:0], config.alignment)"),
        ("has_no_needless_beat", "Mux(final, left[:burst_bits], room)", "room"),
        ("starts_at_the_first_owed", "beat[burst_bits:] + 1", "beat[burst_bits:]"),
    ],
)
def test_a_broken_legaliser_is_caught(solver, sabotage, claim, right, wrong):
    sabotage(Legaliser.elaborate, right, wrong)
    solver.refute(*legaliser("default"), claim, depth=6)
