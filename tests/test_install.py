"""Systolica works where it is installed, with nothing of the checkout or its environment."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from .host.executor.conftest import Cluster
from .host.onnx_models.builder import Builder, classifier
from .host.tflite_models.zoo import packed

CHECKOUT = Path(__file__).parents[1]
UV = shutil.which("uv", path=os.pathsep.join([str(CHECKOUT / ".uv/bin"), *os.get_exec_path()]))


class Installation:
    """An environment that starts empty, in a folder outside the checkout."""

    def __init__(self, folder):
        assert UV, "uv is missing: `make test` installs it"
        self.folder = folder
        self._environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        self._environment["PATH"] = os.pathsep.join([str(Path(UV).parent), *os.get_exec_path()])

    def install(self, *requirement, with_pip=False):
        self.call(UV, "venv", "--python", sys.executable, *["--seed"] * with_pip, "venv")
        self.call(UV, "pip", "install", "--python", "venv/bin/python", *requirement)

    def install_wheel(self, **options):
        self.call(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", CHECKOUT)
        (wheel,) = self.folder.glob("dist/*.whl")
        # The locked versions, so that no new release of a dependency decides a test.
        locked = self.call(
            UV, "export", "--project", CHECKOUT, "--frozen", "--no-emit-project", "--no-hashes"
        )
        (self.folder / "locked.txt").write_text(locked.stdout)
        self._environment |= dict.fromkeys(["UV_CONSTRAINT", "PIP_CONSTRAINT"], "locked.txt")
        self.install(wheel, **options)

    def call(self, *command, status=0):
        ended = subprocess.run(
            command, cwd=self.folder, env=self._environment, capture_output=True, text=True
        )
        assert ended.returncode == status, ended.stderr
        return ended

    def systolica(self, line, status=0):
        return self.call(self.folder / "venv/bin/systolica", *line.split(), status=status)

    def report(self, line):
        return json.loads(self.systolica(f"{line} --json").stdout)

    def add_extra(self, extra, line):
        """Do as the refusal of a command line says."""
        refusal = self.systolica(line, status=2).stderr
        assert f"needs the {extra} extra" in refusal
        self.call(*shlex.split(refusal.partition("from any folder:")[2]))


@pytest.fixture
def user(tmp_path):
    return Installation(tmp_path)


def test_from_a_wheel(user):
    user.install_wheel()
    report = user.report("run 64x64x64 --config icebreaker")
    assert report["correct"]
    assert report["cycles"] >= 64**3 / 16

    (user.folder / "model.tflite").touch()
    user.add_extra("tflite", "estimate model.tflite")
    assert "extra" not in user.systolica("estimate model.tflite", status=2).stderr


@pytest.mark.slow
def test_every_subcommand_and_extra_from_a_wheel(user):
    user.install_wheel(with_pip=True)
    small = "--config icebreaker"

    run = user.report(f"run 16x16x16 {small} --trace a.fst")
    assert run["correct"]
    assert user.report("analyze a.fst --html a.html")["cycles"] == run["cycles"]
    assert user.report(f"estimate 16x16x16 {small}")["macs"] == 16**3
    sweep = f"explore 16x16x16 {small} --sweep latency=32,64 --record sweep.jsonl"
    assert user.report(f"{sweep} --html b.html")["points"][0]["cycles"] == run["cycles"]
    assert len(user.report(f"generate -o rtl {small}")["files"]) == 3
    assert user.report(f"verify --sim icarus {small} --only random --seeds 1")["passed"]

    (user.folder / "model.tflite").write_bytes(packed("dense"))
    user.add_extra("tflite", line := "run model.tflite --backend model")
    assert user.report(line)["correct"]

    (b := Builder()).save(user.folder / "float.onnx", classifier(b))
    np.save(user.folder / "samples.npy", b.random.normal(size=(4, 3, 12, 12)))
    user.add_extra("onnx", line := "run float.onnx --calibrate samples.npy --backend model")
    assert user.report(line)["correct"]

    user.add_extra("fpga", line := "build icebreaker -o out --synthesis-only")
    assert user.report(line)["resources"]["dsps"] == 8
    assert user.report(f"resources --target ice40 {small}")["resources"]["dsps"] == 8

    with closing(Cluster(user.folder)) as cluster:
        line = f"run 16x16x16 {small} --scheduler {cluster.address}"
        user.add_extra("cluster", line)
        cluster.add_worker("worker")
        assert user.report(line)["cycles"] == run["cycles"]


@pytest.mark.slow
def test_from_a_git_url_with_the_newest_dependencies(user):
    user.install(f"git+{CHECKOUT.as_uri()}")
    report = user.report("run 64x64x64")
    assert report["correct"]
    assert report["cycles"] >= 64**3 / 256
    assert "systolica.v" in user.systolica("generate -o rtl --config icebreaker").stdout
