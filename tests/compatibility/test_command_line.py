"""Every command of a release takes the flags that it took, and prints the keys that it printed."""

import pytest

from .command_line import breaks, describe_commands, keys, printed_json
from .releases import each_entry


@each_entry("flags.json")
def test_a_command_takes_what_it_took(release, name, recorded):
    assert breaks(recorded, describe_commands()[name]) == []


@each_entry("json_keys.json")
def test_a_command_prints_the_keys_that_it_printed(
    release, name, recorded, empty_cache, monkeypatch
):
    monkeypatch.chdir(release)
    assert set(recorded) - keys(printed_json(name)) == set()


FLAGS = {"<1>": "takes 1; required", "--jobs -j": "takes 1; default 2"}


def test_a_command_may_grow():
    grown = {
        "<1>": "takes 1; default null",
        "--jobs --workers -j": "takes 1; default 2",
        "--new": "takes 0; default false",
    }
    assert breaks(FLAGS, grown) == []


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"--jobs": "takes 1; default 2"},
        {"--jobs": "takes 1; default 2", "-j": "takes 1; default 2"},
        {"--jobs -j": "takes 2; default 2"},
        {"--jobs -j": "takes 1; default 20"},
        {"--jobs -j": "takes 1; required"},
        {"--jobs -j": "takes 1; default 2", "<2>": "takes 1; required"},
    ],
)
def test_any_other_change_to_a_command_is_found(flags):
    assert len(breaks(FLAGS, {"<1>": FLAGS["<1>"]} | flags)) == 1
