"""Every gap names the command that waits, and its blocker."""

import numpy as np
import pytest

import systolica as sy
from systolica.analysis.gaps import Reason
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.registers import Activity

from .test_explanations import full_queue_of_loads, operands, slow_host


def sentences(analysis, engine=Engine.MATRIX, core=0):
    gaps = analysis.gaps
    mine = np.flatnonzero((gaps.engine == engine) & (gaps.core == core))
    return [gaps.text(index, analysis.commands) for index in mine]


def test_each_gap_of_one_tile(record):
    def program(dev):
        c, a, b = operands(dev, 20, 5, 3)
        result = dev.empty(c.shape, np.int32)
        for tile in a, b:
            dev.stream.load(tile, dev.empty(tile.shape, np.int8))
        dev.stream.matmul(c, a, b)
        dev.stream.store(result, c)

    analysis = sy.analyze(record(program=program)[0])
    assert sentences(analysis) == [
        "2 matmul waits to be fetched",
        "2 matmul waits for 1 load",
        "no product is left, and the run waits for 3 store",
    ]
    assert sentences(analysis, Engine.STORE)[1:] == ["3 store waits for 2 matmul"]
    gaps, commands = analysis.gaps, analysis.commands
    gap = gaps.at(commands.finish[1])
    assert (gaps.blocker[gap], gaps.stop[gap]) == (1, commands.start[2])
    assert gaps.at(commands.start[2]) is None


def test_a_wait_that_allows_some_commands_names_the_one_before_them(record):
    def program(dev):
        a, b = dev.scratchpad((900, 3), bank=0), dev.scratchpad((3, 5), bank=1)
        for tile in b, a, dev.scratchpad((900,), bank=2), dev.scratchpad((900,), bank=3):
            dev.stream.load(tile, dev.empty(tile.shape, np.int8))
        dev.stream.matmul(dev.accumulator((4, 5)), a[:4], b)

    analysis = sy.analyze(record(program=program)[0])
    assert "waits=load:2" in analysis.commands.text(4)
    assert "4 matmul waits for 1 load" in sentences(analysis)


def test_a_full_queue_and_a_slow_host_are_told_from_fetching(record):
    said = sentences(sy.analyze(record(program=full_queue_of_loads)[0]))
    assert "30 matmul waits behind a full queue for 5 load" in said
    assert "1 matmul waits for the host to send it" in sentences(
        sy.analyze(record(program=slow_host)[0])
    )


def test_a_core_at_a_barrier_names_the_command_that_comes_last(uneven):
    analysis, _ = uneven
    # Each core has nine commands, of which the fifth is the barrier.
    assert "7 matmul waits at a barrier for 12 store of core 1" in sentences(analysis)
    assert sentences(analysis)[-1].endswith("the run waits for 26 store of core 2")


@pytest.mark.parametrize(("stall", "serial"), [(0, False), (0.6, False), (0.2, True)])
def test_gaps_cover_every_wait_and_their_blockers_are_unfinished(record, model, stall, serial):
    how = {"memory": sy.MemoryModel(stall=stall), "serial": serial}
    for analysis in sy.analyze(record((60, 70, 50), (3, 100, 9), **how)[0]), model[0]:
        gaps, commands = analysis.gaps, analysis.commands
        blocked, waits = gaps.blocker >= 0, gaps.command >= 0
        assert (commands.finish[gaps.blocker] >= gaps.stop - 2)[blocked].all()
        assert (commands.start[gaps.command] >= gaps.stop)[waits].all()
        fetched = gaps.reason == Reason.FETCH
        assert (gaps.stop <= commands.dispatch[gaps.command] + 2)[fetched].all()
        for engine, activity in analysis.series.activity.items():
            named = np.full(analysis.cycles, -2)
            for index in np.flatnonzero(gaps.engine == engine):
                is_dependency = gaps.reason[index] == Reason.DEPENDENCY
                awaited = commands.engine[gaps.blocker[index]] if is_dependency else -1
                named[gaps.start[index] : gaps.stop[index]] = awaited
            for other in Engine:
                assert (named[activity == Activity[f"WAIT_{other.name}"]] == other).all()
            assert (named[activity == Activity.WORKING] == -2).all()
            if engine == Engine.MATRIX:
                assert (named[activity == Activity.IDLE] != -2).all()


def test_a_product_has_its_turn_while_the_one_before_still_crosses_the_array(fst):
    analysis = sy.analyze(fst)
    commands = analysis.commands
    products = commands.of_engine(0, Engine.MATRIX)
    working = analysis.series.activity[Engine.MATRIX] == Activity.WORKING
    assert (commands.turn < commands.oldest)[products].any()
    for index in products:
        sizes = dict(word.split("=") for word in commands.text(index).split()[1:4])
        m, k, n = (int(sizes[name]) for name in "mkn")
        vectors = working[commands.turn[index] : commands.turn_stop[index]].sum()
        assert vectors == m * ceil_div(k, 3) * ceil_div(n, 5)
