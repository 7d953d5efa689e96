import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.main import get_command

import systolica as sy
from systolica.cli.app import make_app
from systolica.cli.mapping import MappingOptions
from systolica.cli.options import DEFAULT_LATENCY
from systolica_hw.spec.config_file import PRESETS, dump_config
from systolica_sim.errors import SimulationError, ToolError


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_imports_nothing_heavy(option):
    command = [sys.executable, "-X", "importtime", "-m", "systolica", option]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert not modules & {"numpy", "pydantic", "amaranth"}


def test_a_product_imports_only_what_it_needs():
    script = "from systolica.cli import main; main(['run', '8x8x8', '--backend', 'model'])"
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    done = subprocess.run([sys.executable, "-c", listing + script], capture_output=True, text=True)
    modules = set(done.stdout.split())
    assert done.returncode == 0 and "systolica.workloads.gemm" in modules
    own = [
        "analysis.measure",
        "cli.explore",
        "frontends.translation",
        "ops.attention",
        "ops.exports",
    ]
    unwanted = {"amaranth", "cloudpickle", "rich", *(f"systolica.{name}" for name in own)}
    assert not modules & unwanted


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
    assert MappingOptions().ring == sy.Chips()


@pytest.mark.parametrize("command", ["", *get_command(make_app()).commands])
def test_help_has_an_example_and_gives_no_flag_a_value(cli, command):
    text = cli(*command.split(), "-h").out
    assert (f"$ systolica {command} " if command else "Start with") in text
    assert "<bool>" not in text


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--config icebreaker --set cols=5", "--set cell_cols=1"),
        ("--config icebreaker --set dataflow=os", "--set cell_cols=1"),
        ("--config icebreaker --set dtype=int16", "--set cell_cols=1"),
        ("--config full.toml --set dtype=int4", "--set zero_points=false --set vector_lanes=0"),
        ("--set unaligned=false", ""),
        ("--config icebreaker --set cols=5 --set Cell-Cols=2", ""),
        ("--config wrong.toml --set cols=5", ""),
    ],
)
def test_a_refused_setting_comes_with_those_that_it_needs(cli, arguments, advice):
    Path("full.toml").write_text(dump_config(sy.Config()))
    Path("wrong.toml").write_text("rows = 65")
    ended = cli("estimate", "4x4x4", *arguments.split())
    assert (ended.status, ended.err.rstrip().partition(". Add ")[2]) == (2, advice)
    if advice:
        assert cli("estimate", "4x4x4", *arguments.split(), *advice.split()).status == 0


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


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("verify --backend cocotb-vcs --only random", "no simulator is called 'vcs'"),
        ("explore 4x4x4 --sweep rows=4 --predict --target gowin", "'gowin'"),
    ],
)
def test_a_flag_may_be_spelled_as_another_subcommand_does(cli, arguments, cause):
    ended = cli(*arguments.split())
    assert (ended.status, cause in ended.err) == (2, True), ended.err
