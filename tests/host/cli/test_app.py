import subprocess
import sys
from importlib.metadata import version

import pytest

import systolica as sy
from systolica.cli.options import DEFAULT_LATENCY
from systolica_hw.spec.config_file import PRESETS
from systolica_sim.errors import SimulationError, ToolError


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_imports_nothing_heavy(option):
    command = [sys.executable, "-X", "importtime", "-m", "systolica", option]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert not modules & {"numpy", "pydantic", "amaranth"}


def test_a_terminal_that_shows_only_ascii_is_no_error(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "systolica", "run", "--help"]
    assert b"M?K" in subprocess.run(command, capture_output=True, check=True).stdout


def test_version(cli):
    assert cli("--version").out == f"systolica {version('systolica')}\n"


def test_help_agrees_with_the_library_that_it_does_not_import(cli):
    text = cli("run", "--help").out
    assert [name for name in (*PRESETS, *sy.BACKENDS) if name not in text] == []
    assert sy.MemoryModel().latency == DEFAULT_LATENCY


@pytest.mark.parametrize("arguments", ["", "ran", "run", "run 1x1x1 --fast", "generate"])
def test_a_malformed_command_line_is_bad_input(cli, arguments):
    assert cli(*arguments.split()).status == 2


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (sy.FaultError("a bus error"), 1, "error: a bus error\n"),
        (sy.DeviceTimeoutError("stuck"), 1, "error: stuck\n"),
        (SimulationError("crashed"), 1, "error: crashed\n"),
        (ToolError("linking failed"), 1, "error: linking failed\n"),
        (sy.InputError("[/bold] :smile:"), 2, "error: [/bold] :smile:\n"),
        (MemoryError(), 2, "error: this computer has too little memory for the job\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_each_kind_of_error_has_its_status(cli, monkeypatch, error, status, message):
    def matmul(*_, **__):
        raise error

    monkeypatch.setattr(sy.Device, "matmul", matmul)
    ended = cli("run", "2x2x2", "--backend", "model", "--json")
    assert (ended.status, ended.out, ended.err) == (status, "", message)
