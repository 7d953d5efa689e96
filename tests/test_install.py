"""Systolica works where it is installed, with nothing of the checkout or its environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
UV = shutil.which("uv", path=os.pathsep.join([str(CHECKOUT / ".uv/bin"), *os.get_exec_path()]))


@pytest.fixture
def call(tmp_path):
    """Runs a program outside the checkout, and returns its standard output."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*command):
        ended = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    return run


@pytest.fixture
def install(call, tmp_path):
    """Installs into an empty environment, and returns the path of the program."""
    assert UV, "uv is missing: `make test` installs it"

    def into_new_environment(*requirement):
        call(UV, "venv", "--python", sys.executable, "venv")
        call(UV, "pip", "install", "--python", "venv/bin/python", *requirement)
        return tmp_path / "venv/bin/systolica"

    return into_new_environment


def test_from_a_wheel(call, install, tmp_path):
    call(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", CHECKOUT)
    (wheel,) = tmp_path.glob("dist/*.whl")
    # The locked versions, so that no new release of a dependency decides this test.
    locked = call(
        UV, "export", "--project", CHECKOUT, "--frozen", "--no-emit-project", "--no-hashes"
    )
    (tmp_path / "locked.txt").write_text(locked)
    systolica = install(wheel, "--constraints", "locked.txt")

    report = json.loads(call(systolica, "run", "64x64x64", "--config", "icebreaker", "--json"))
    assert report["correct"]
    assert report["cycles"] >= 64**3 / 16


@pytest.mark.slow
def test_from_a_git_url_with_the_newest_dependencies(call, install):
    systolica = install(f"git+{CHECKOUT.as_uri()}")
    report = json.loads(call(systolica, "run", "64x64x64", "--json"))
    assert report["correct"]
    assert report["cycles"] >= 64**3 / 256
    assert "systolica.v" in call(systolica, "generate", "-o", "rtl", "--config", "icebreaker")
