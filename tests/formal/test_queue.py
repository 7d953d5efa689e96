"""A `Queue` holds its handshake, and yields every payload once and in order."""

from functools import partial

import pytest
from amaranth import Signal

from systolica_hw.rtl.parts.streams import Queue, fired

from .harness import implies
from .queues import QueueContents

pytestmark = pytest.mark.formal

DEPTHS = [1, 2, 3, 8]


def properties(h, queue, inside, *, depth):
    i, o = queue.i, queue.o
    level = h.count(fired(i), fired(o), depth)

    # The solver picks the payload to follow, so what holds of it holds of all.
    followed, ahead, payload = Signal(), Signal.like(level), Signal.like(i.payload)
    with h.m.If(~followed & fired(i) & h.choice()):
        h.m.d.sync += [followed.eq(1), ahead.eq(level - fired(o)), payload.eq(i.payload)]
    with h.m.Elif(fired(o)):
        h.m.d.sync += [followed.eq(followed & (ahead != 0)), ahead.eq(ahead - 1)]
    its_turn = followed & (ahead == 0)

    h.claim("holds", h.holds(o))
    h.claim("in_order", implies(its_turn & o.valid, o.payload == payload))
    h.claim("invents_nothing", implies(o.valid, level != 0))
    h.claim("keeps_nothing_back", implies(h.past((level != 0) & ~fired(o)), o.valid))
    h.claim("within_depth", level <= depth)

    contents = QueueContents(inside, depth)
    h.lemma("level", contents.sound & (contents.level == level))
    h.lemma("followed", implies(followed, (ahead < level) & (contents.payload(ahead) == payload)))

    h.cover("full", (level == depth) & i.valid & ~i.ready)
    h.cover("delivered_late", its_turn & h.taken_late(o) & (payload == 0xA5))


def queue(depth):
    return Queue(8, depth=depth), partial(properties, depth=depth)


@pytest.mark.parametrize("depth", DEPTHS)
def test_proof(solver, depth):
    solver.prove(*queue(depth))


@pytest.mark.parametrize("depth", DEPTHS)
def test_covers(solver, depth):
    solver.cover(*queue(depth), depth=12)


@pytest.mark.parametrize(
    ("claim", "right", "wrong"),
    [
        ("holds", "advance = ~o.valid | o.ready", "advance = ~o.valid | o.ready | i.valid"),
        ("in_order", "Mux(spare_valid, spare, incoming)", "incoming"),
    ],
)
def test_a_broken_queue_is_caught(solver, sabotage, claim, right, wrong):
    sabotage(Queue.elaborate, right, wrong)
    solver.refute(*queue(2), claim, depth=8)
