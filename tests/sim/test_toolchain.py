import asyncio
import os

import pytest

from systolica_hw.spec.config import Config
from systolica_hw.spec.memory_model import MemoryModel
from systolica_sim.backends import BACKENDS, open_link
from systolica_sim.errors import MissingToolError
from systolica_sim.toolchain import ICARUS, VERILATOR, find


@pytest.fixture
def program(tmp_path, monkeypatch, empty_cache):
    """Empties PATH, turns installing off, and puts shell scripts on PATH."""
    directory = tmp_path / "bin"
    directory.mkdir()
    monkeypatch.setenv("PATH", str(directory))
    monkeypatch.setenv("SYSTOLICA_NO_INSTALL", "1")

    def program(name, script=""):
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)

    return program


@pytest.fixture
def verilator(program, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "verilated.mk").write_text("AR = ar\nCXX = some-c++\n")
    return lambda version: program(
        "verilator", f'[ $1 = --version ] && echo Verilator {version} rev x || echo "{tmp_path}"'
    )


@pytest.fixture
def installer(program, tmp_path, monkeypatch):
    """Turns installing on, with a stand-in for rattler whose `install` runs a given statement."""
    monkeypatch.delenv("SYSTOLICA_NO_INSTALL")
    package = tmp_path / "modules" / "rattler"
    package.mkdir(parents=True)
    monkeypatch.syspath_prepend(package.parent)
    (package / "install.py").write_text("class InstallerReporter: ...")
    return lambda statement: (package / "__init__.py").write_text(
        "from unittest.mock import AsyncMock, Mock\n"
        "from .install import InstallerReporter\n"
        "solve, Gateway, VirtualPackage = AsyncMock(return_value=[]), Mock(), Mock()\n"
        f"async def install(records, directory, **options): {statement}\n"
    )


@pytest.mark.parametrize("version", ["5.036", "5.100", "6.002"])
def test_a_new_enough_verilator_on_path_is_used(program, verilator, version):
    verilator(version)
    program("some-c++")
    toolchain = find(VERILATOR)
    assert toolchain.prefix is None
    assert toolchain.version.startswith(version)


def test_a_new_enough_icarus_on_path_is_used(program):
    program("iverilog", "echo 'Icarus Verilog version 12.0 (stable) ()'")
    program("vvp")
    assert find(ICARUS).prefix is None


@pytest.mark.parametrize(
    ("version", "cause"),
    [
        (None, "verilator is not on PATH"),
        ("5.006", "verilator is version 5.006"),
        ("5.040", "needs some-c++, which is not on PATH"),
        ("", "does not give its version"),
    ],
)
def test_with_installing_off_the_message_says_what_to_install(verilator, version, cause, capsys):
    if version is not None:
        verilator(version)
    with pytest.raises(MissingToolError) as raised:
        find(VERILATOR)
    for words in cause, "Verilator 5.036 or later", "C++ compiler", "SYSTOLICA_NO_INSTALL":
        assert words in str(raised.value)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_missing_simulator_is_reported_before_verilog_is_generated(program, empty_cache, backend):
    with pytest.raises(MissingToolError):
        open_link(backend, Config(), MemoryModel())
    assert not list(empty_cache.rglob("*.v"))


def test_an_install_is_announced_and_done_once(installer, empty_cache, capsys, monkeypatch):
    installer("(directory / 'made for').write_text(str(options['alternative_target_prefix']))")
    environment = dict(os.environ)

    async def inside_an_event_loop():
        return find(ICARUS)

    toolchain = asyncio.run(inside_an_event_loop())
    assert (toolchain.prefix / "made for").read_text() == str(toolchain.prefix)
    assert toolchain.environment["PATH"].startswith(str(toolchain.prefix / "bin"))
    assert dict(os.environ) == environment
    (line,) = capsys.readouterr().err.splitlines()
    for words in "Icarus Verilog 13", "MB", str(empty_cache), "SYSTOLICA_NO_INSTALL=1":
        assert words in line

    monkeypatch.setenv("SYSTOLICA_NO_INSTALL", "1")
    assert find(ICARUS) == toolchain
    assert capsys.readouterr().err == ""


def test_a_failed_install_says_why_and_what_to_install(installer, empty_cache):
    installer("raise RuntimeError('no route to the channel')")
    with pytest.raises(
        MissingToolError, match=r"(?s)Icarus Verilog 11\.0 or later.*no route to the"
    ):
        find(ICARUS)
    assert not [path for path in (empty_cache / "tools").iterdir() if path.is_dir()]
