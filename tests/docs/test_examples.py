"""Each page's examples run in order, in a folder of their own, as a reader would run them.

A new example runs unless one of the two patterns below matches it. The quick run puts the model in
place of the RTL. The slow one changes nothing, and so compares all output that a page shows.
"""

import doctest
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import systolica as sy
from systolica.cli import main

from ..host.hf_models.builder import tiny
from ..host.tflite_models.zoo import graph_of, inputs_for, packed
from .manual import PAGES, ROOT

NEVER = re.compile(
    r"""
    serial: | uio: | from\ pynq             # a board
    | --scheduler | ^dask\b                 # a cluster
    | systolica\ build | sy\.build\(        # place and route
    | systolica\ soc                        # an SoC, which has tests of its own
    | from\ litex | resnet18\. | sky130_    # another project, or its model or cells
    | hf:(HuggingFaceTB|sentence-)          # a download
    | ^(make|pip|python3|\.)\               # setting up
    | ^python\ (?!examples/)                # benchmarks and tools
    """,
    re.VERBOSE | re.MULTILINE,
)
"""What no test may do. `test_references` still checks these against the real interfaces."""

SLOW = re.compile(
    r"systolica (generate|verify|resources)|^python |SimulatedBoard|sy\.generate\(|Device\(trace="
    r"|llama-7b"
)
"""What needs a build of its own, or takes as long."""

TRACED = "--config", "default", "--set", "rows=3", "--set", "cols=5"
"""The configuration that other quick tests trace."""


class Reader:
    """Follows one page."""

    def __init__(self, capsys, *, quick):
        self._capsys, self._quick = capsys, quick
        self.names = {}

    def follow(self, example):
        if NEVER.search(example.text.strip()) or (self._quick and SLOW.search(example.text)):
            return
        match example.language:
            case "python":
                exec(example.compiled(), self.names)
                self._compare(example, self._capsys.readouterr().out)
            case "sh" if example.words[0] == "python":
                subprocess.run([sys.executable, *example.words[1:]], check=True)
            case "sh":
                changes = self._shortcuts(example.words)
                # Or an earlier test's record would spare a sweep its work.
                fresh = ["--fresh"] * (example.words[1] == "explore")
                printed = self._systolica(example, *example.words[1:], *changes, *fresh)
                if not changes and not (self._quick and example.words[1] == "analyze"):
                    self._compare(example, printed)
            case "toml":
                tomllib.loads(example.text)
                if name := re.match(r"# (\S+\.toml)\n", example.text):
                    Path(name[1]).write_text(example.text)
            case "csv":
                Path("example.csv").write_text(example.text)
                self._systolica(example, "estimate", "example.csv")

    def _shortcuts(self, words):
        if self._quick and words[1] == "run":
            return TRACED if "--trace" in words else ("--backend", "model", "--jobs", "1")
        if self._quick and words[1] == "explore" and "--predict" not in words:
            return "--predict", "--jobs", "1"
        return ()

    def _systolica(self, example, *arguments):
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        out, err = self._capsys.readouterr()
        assert ended.value.code == 0, f"{example}: {err}"
        return out

    def _compare(self, example, printed):
        """As doctest does: `...` stands for anything, and the amount of space does not matter."""
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        same = not example.output or doctest.OutputChecker().check_output(
            example.output, printed, flags
        )
        assert same, f"{example} shows\n{example.output}\nbut prints\n{printed}"


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """Holds the files that the manual takes its reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    for colouring in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(colouring, raising=False)
    Path("examples").symlink_to(ROOT / "examples")
    Path("model.tflite").write_bytes(packed("residual"))
    np.save("x.npy", *inputs_for(graph_of("residual")))
    Image.new("RGB", (40, 30), "orange").save("photo.jpg")
    tiny(Path("my-llama"), num_hidden_layers=1)
    Path("labels.txt").write_text("\n".join("abcdefghij"))
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 20, 20))
    np.save("A.npy", a)
    np.save("B.npy", b)
    return {"sy": sy, "a": a, "b": b}


class OnTheModel(sy.Device):
    def __init__(self, config=None, backend="model", *others, **keywords):
        super().__init__(config, backend, *others, **keywords)


def check_the_table_of_schedules(page, names):
    rows = re.findall(r"^\| \d\. .*? \| (.*) \|$", page.text, re.MULTILINE)
    for row, run in zip(rows, names["runs"], strict=True):
        cycles, utilization, *counts = row.split(" | ")
        assert counts == [f"{n:,}" for n in (run.bytes_read, run.bytes_written, run.commands)]
        if run.cycles:
            assert (cycles, utilization) == (f"{run.cycles:,}", f"{run.utilization:.1%}")


@pytest.mark.parametrize(
    "quick", [pytest.param(True, id="quick"), pytest.param(False, id="rtl", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {each.language for each in page.examples} & {"sh", "python"}],
    ids=str,
)
def test_a_page_can_be_followed(page, quick, folder, capsys, monkeypatch):
    if quick:
        monkeypatch.setattr(sy, "Device", OnTheModel)
    reader = Reader(capsys, quick=quick)
    if page.name == "serial.md":  # Its examples are fragments.
        reader.names |= folder
    for example in page.examples:
        reader.follow(example)
    if page.name == "schedules.md":
        check_the_table_of_schedules(page, reader.names)
