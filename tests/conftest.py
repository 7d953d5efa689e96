import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

# The same examples on every run, and no verdict that depends on how busy the machine is.
settings.register_profile("systolica", derandomize=True, deadline=None)
settings.load_profile("systolica")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTOLICA_CACHE", str(tmp_path / "the cache"))
    return tmp_path / "the cache"


@pytest.fixture(scope="session")
def tiny_liberty():
    """The path of a library with five gates, and a flip-flop of 21 µm²."""
    return Path(__file__).parent / "fpga" / "cells" / "tiny.lib"


@pytest.fixture
def python():
    """Starts a script in a new interpreter, with pipes to its input and output."""
    children = []

    def python(script, *arguments):
        command = [sys.executable, "-u", "-c", textwrap.dedent(script), *map(str, arguments)]
        pipe = subprocess.PIPE
        children.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))
        return children[-1]

    yield python
    for child in children:
        with child:
            child.kill()
