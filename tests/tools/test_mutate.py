import runpy
from collections import Counter
from pathlib import Path

import pytest

from systolica.verify.jobs import Outcome, Run
from systolica_hw.spec.config import FEATURE_KEYS

MUTATE = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "mutate.py"))


@pytest.mark.parametrize(
    ("counts", "share", "passed"),
    [
        ({"caught": 97, "missed": 3, "harmless": 50}, "97.0%", True),
        ({"caught": 96, "missed": 4, "harmless": 50}, "96.0%", False),
        ({"caught": 199, "unjudged": 1}, "99.5%", False),
    ],
)
def test_only_the_harmless_are_left_out_and_every_survivor_needs_a_judgement(counts, share, passed):
    summary, verdict = MUTATE["verdict"](Counter(counts))
    assert (share in summary, verdict) == (True, passed)


@pytest.mark.parametrize(
    ("ending", "judgement", "fate"),
    [
        ({"failure": "a result differs"}, None, "caught"),
        ({"failure": "a result differs"}, ("missed", "It only costs a cycle."), "caught"),
        ({"failure": "the simulator stopped", "cut_short": True}, None, "unjudged"),
        ({"failure": "the simulator stopped", "cut_short": True}, ("missed", "Rare."), "unjudged"),
        ({}, None, "unjudged"),
        ({}, ("missed", "It only costs a cycle."), "missed"),
    ],
)
def test_only_a_check_that_fails_catches_a_mutant(ending, judgement, fate):
    assert MUTATE["fate_of"](Outcome(Run("bus.stalls", 0), **ending), judgement)[0] == fate


def test_the_designs_have_every_optional_part():
    configs = [design.config for design in MUTATE["designs"]().values()]
    for part in *FEATURE_KEYS, "serial_rescale":
        assert any(config.has(part) for config in configs), part
    assert any(config.cores > 1 and config.vector_group for config in configs)


def test_each_judgement_is_of_one_drawn_mutant():
    for design in MUTATE["designs"]().values():
        numbers = [int(number) for number in (*design.harmless, *design.missed)]
        assert len(numbers) == len(set(numbers) & set(range(1, design.count + 1)))
