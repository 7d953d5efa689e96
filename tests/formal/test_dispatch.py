"""A command starts when its waits are met: never sooner, and never much later.

The harness states the ISA's rule for one command, which the solver picks. Deadlock is ruled out
because the oldest unfinished command has nothing to wait for, so it is running or is offered.
"""

from functools import partial

import pytest
from amaranth import Cat, Mux, Signal, Value

from systolica_hw.rtl.control.dispatch import Dispatcher
from systolica_hw.rtl.control.queue import CommandQueue
from systolica_hw.rtl.parts.lanes import select
from systolica_hw.rtl.parts.streams import fired
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.isa import ENGINES, Engine

from .harness import implies
from .queues import QueueContents, wrapped

pytestmark = pytest.mark.formal


class Lane:
    """One engine's commands, counted at the ports."""

    def __init__(self, h, dispatcher, engine, config):
        self.engine, self.name = engine, engine.name.lower()
        port = getattr(dispatcher, self.name)
        self.commands, self.finished = port.commands, port.finished
        self.addressed = dispatcher.i.valid & (dispatcher.i.p.engine == engine)
        self.dispatched = self.addressed & dispatcher.i.ready
        self.queued = h.count(self.dispatched, fired(self.commands), config.queue_depth)
        self.running = h.count(fired(self.commands), self.finished, config.max_unfinished)
        self.unfinished = self.queued + self.running


class Followed:
    """One of a lane's commands, from its dispatch to its start."""

    def __init__(self, h, decoded, lane, lanes):
        self.queued = Signal()
        self.decoded = Signal.like(decoded)
        self.earlier = {each.engine: Signal.like(each.running) for each in lanes}
        """Each engine's commands that precede it in the program and are unfinished."""
        self.ahead = (self.earlier[lane.engine] - lane.running).as_unsigned()
        self.next = self.queued & (self.ahead == 0)

        with h.m.If(~self.queued & lane.dispatched & h.choice()):
            h.m.d.sync += [self.queued.eq(1), self.decoded.eq(decoded)]
            for each in lanes:
                h.m.d.sync += self.earlier[each.engine].eq(each.unfinished - each.finished)
        with h.m.Else():
            h.m.d.sync += self.queued.eq(self.queued & ~(self.next & fired(lane.commands)))
            # An engine finishes in order, so earlier commands go before later ones.
            for each in lanes:
                earlier = self.earlier[each.engine]
                h.m.d.sync += earlier.eq(earlier - (each.finished & (earlier != 0)))

    def met(self, engine):
        """The rule: at most so many of that engine's earlier commands are unfinished."""
        encoded = self.decoded.waits[engine]
        return (encoded == 0) | (self.earlier[engine] <= encoded - 1)


def properties(h, dispatcher, inside, *, config, engine):
    lanes = [Lane(h, dispatcher, each, config) for each in config.engines]
    h.assume("names_an_engine", dispatcher.i.p.engine.matches(*config.engines))
    if config.settle_cycles:
        h.assume("a_command_stays_on_offer", h.holds(dispatcher.i))
    for each in lanes:
        h.assume(f"{each.name}_finishes_what_it_took", implies(each.finished, each.running != 0))

    lane = lanes[config.engines.index(engine)]
    command = Followed(h, dispatcher.i.p, lane, lanes)
    offered = command.next & lane.commands.valid
    met = Cat(command.met(each) for each in config.engines).all()
    due = command.next & met
    payload = Value.cast(command.decoded[lane.name])

    h.claim("not_before_its_waits", implies(offered, met))
    overdue = due
    for _ in range(1 + 2 * config.handover_cycles):
        overdue = due & h.past(overdue)
    h.claim("offered_once_due", implies(overdue, offered))
    kept_waiting = lane.addressed & ~lane.unfinished.any() & ~lane.dispatched
    h.claim(
        "accepted_when_idle", ~(kept_waiting & (h.past(kept_waiting) | (not config.settle_cycles)))
    )
    h.claim("unchanged", implies(offered, Value.cast(lane.commands.payload) == payload))
    h.claim("invents_nothing", implies(lane.commands.valid, lane.queued != 0))
    h.claim("within_max_unfinished", lane.unfinished <= config.max_unfinished)
    h.claim("busy", dispatcher.busy == Cat(each.unfinished for each in lanes).any())

    state_lemmas(h, inside, config, lanes)
    followed_lemmas(h, getattr(inside, f"{lane.name}_queue"), config, command, lane, lanes)

    other = lanes[config.engines.index(engine) - 1].engine
    released = h.past(command.next & ~command.met(other))
    released = offered & (h.past(released) if config.retiming else released)
    h.cover("released_by_the_last", released & (command.earlier[other] == 0))
    h.cover("released_while_another_runs", released & (command.earlier[other] != 0))
    h.cover("paused_at_max_unfinished", lane.addressed & (lane.running == config.max_unfinished))


def leaving(queue, config):
    """With `retiming`, the command that was taken a cycle ago is still in the queue."""
    return queue["taken_d1"] if config.retiming else 0


def state_lemmas(h, inside, config, lanes):
    depth = config.queue_depth
    for lane in lanes:
        queue = getattr(inside, f"{lane.name}_queue")
        contents = QueueContents(queue.commands, depth)
        h.lemma(f"{lane.name}_count", inside[f"{lane.name}_unfinished"] == lane.unfinished)
        held = lane.queued + leaving(queue, config)
        h.lemma(f"{lane.name}_level", contents.sound & (contents.level == held))
        if config.retiming:
            h.lemma(f"{lane.name}_leaving", implies(leaving(queue, config), lane.running != 0))
            shown = queue.commands.fifo["r_rdy"] if depth > 2 else queue.commands["o__valid"]
            offered, left = queue["free_d1"], queue["taken_d1"]
            h.lemma(f"{lane.name}_head", implies(offered | left, shown & ~(offered & left)))
        if config.settle_cycles:
            room = (lane.unfinished != config.max_unfinished) & (held != depth)
            admitted = inside[f"{lane.name}_admitted_d1"]
            h.lemma(f"{lane.name}_admitted", implies(admitted, lane.addressed & room))
        if depth > 1:
            head, tail = queue["head_index"], queue["tail_index"]
            h.lemma(f"{lane.name}_slots", (head < depth) & (tail == wrapped(head + held, depth)))


def followed_lemmas(h, queue, config, command, lane, lanes):
    def lemma(name, condition):
        h.lemma(name, implies(command.queued, condition))

    depth = config.queue_depth
    position = command.ahead + leaving(queue, config)
    slot = wrapped(queue["head_index"] + position, depth) if depth > 1 else []
    stored = QueueContents(queue.commands, depth).payload(position)
    lemma("place", command.ahead < lane.queued)
    lemma("payload", stored == Value.cast(command.decoded[lane.name]))
    for each in lanes:
        earlier, encoded = command.earlier[each.engine], command.decoded.waits[each.engine]
        blockers = select(slot, [queue[f"slot{n}_{each.name}"] for n in range(depth)])
        excess = Mux(command.met(each.engine), 0, earlier - (encoded - 1))
        lemma(f"{each.name}_blockers", (blockers == excess) & (earlier <= each.unfinished))


def dispatcher(queue_depth, engine=Engine.MATRIX, **keys):
    config = PRESETS["icebreaker"].replace(queue_depth=queue_depth, **{"retiming": 0} | keys)
    return Dispatcher(config), partial(properties, config=config, engine=engine)


@pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name.lower())
@pytest.mark.parametrize("queue_depth", [1, 2, 3, 8])
def test_proof(solver, queue_depth, engine):
    solver.prove(*dispatcher(queue_depth, engine))


@pytest.mark.parametrize("queue_depth", [1, 4])
@pytest.mark.parametrize("retiming", [1, 2])
def test_proof_with_retiming(solver, queue_depth, retiming):
    solver.prove(*dispatcher(queue_depth, retiming=retiming))


def test_proof_for_the_vector_engine(solver):
    solver.prove(*dispatcher(2, Engine.VECTOR, unaligned=True, vector_lanes=1))


@pytest.mark.parametrize("queue_depth", [1, 3])
def test_covers(solver, queue_depth):
    solver.cover(*dispatcher(queue_depth), depth=12)


@pytest.mark.parametrize(
    ("claim", "method", "right", "wrong"),
    [
        ("not_before_its_waits", Dispatcher._blockers, "excess + 1", "excess"),
        ("not_before_its_waits", CommandQueue.elaborate, "finished & count.any()", "count.any()"),
        # Missing a finish in the very cycle of dispatch is a deadlock.
        ("offered_once_due", Dispatcher._blockers, "self._port(engine).finished", "0"),
        ("within_max_unfinished", Dispatcher._admit, " & (count != limit)", ""),
    ],
)
def test_a_broken_dispatcher_is_caught(solver, sabotage, claim, method, right, wrong):
    sabotage(method, right, wrong)
    solver.refute(*dispatcher(1), claim, depth=8)
