"""Systolica works where it is installed, with nothing of the checkout or its environment.

Each subcommand and each extra has a test of its name, which `make test-install` runs on every kind
of installation. A wheel gets the locked dependencies, and the git URL the newest, with the source
as it was last committed.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.main import get_command

import systolica as sy
from systolica.boards.simulation import Design, SimulatedBoard
from systolica.cli.app import make_app
from systolica.fpga import BlockRam
from systolica_hw.support.cache import cache_root

from .host.executor.conftest import Cluster
from .host.hf_models.builder import tiny
from .host.onnx_models.builder import Builder, classifier
from .host.tflite_models.builder import litert
from .host.tflite_models.zoo import graph_of, inputs_for, packed

CHECKOUT = Path(__file__).parents[1]
SOURCE = "hw", "sim", "fpga", "host", "pyproject.toml"
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
OLDEST = PROJECT["requires-python"].removeprefix(">=")
UV = shutil.which("uv", path=os.pathsep.join([str(CHECKOUT / ".uv/bin"), *os.get_exec_path()]))

SETTINGS = "rows=1", "cols=2"
SMALL = " ".join(["--config icebreaker", *(f"--set {each}" for each in SETTINGS)])
DECLARATION = r"(?m)^ *(?:module|input|output|reg) .*"

install = pytest.mark.install


class Installation:
    """An environment that starts empty, in a folder outside the checkout."""

    def __init__(self, folder, python=sys.executable, **variables):
        assert UV, "uv is missing: `make test` installs it"
        self.folder, self.python, self._base = folder, folder / "venv/bin/python", python
        self._environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        self._environment["PATH"] = os.pathsep.join([str(Path(UV).parent), *os.get_exec_path()])
        self._environment |= variables
        self._extras = set()

    def install(self, requirement, *, with_pip=False):
        self._requirement = requirement
        self.call(UV, "venv", "--python", self._base, *["--seed"] * with_pip, "venv")
        self.call(UV, "pip", "install", "--python", self.python, f"systolica @ {requirement}")

    def install_wheel(self, **options):
        self.call(UV, "build", "--wheel", "--python", self._base, "--out-dir", "dist", CHECKOUT)
        (wheel,) = self.folder.glob("dist/*.whl")
        # The locked versions, so that no new release of a dependency decides a test.
        locked = self.call(
            UV, "export", "--project", CHECKOUT, "--frozen", "--no-emit-project", "--no-hashes"
        )
        (self.folder / "locked.txt").write_text(locked.stdout)
        self._environment |= dict.fromkeys(["UV_CONSTRAINT", "PIP_CONSTRAINT"], "locked.txt")
        self.install(wheel.as_uri(), **options)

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
        """Do as the refusal of a command line says, unless an earlier test has."""
        if extra not in self._extras:
            refusal = self.systolica(line, status=2).stderr
            assert f"needs the {extra} extra" in refusal
            self.call(*shlex.split(refusal.partition("from any folder:")[2]))
            self._extras.add(extra)

    def add_extra_by_name(self, extra):
        """For one that only Arm Linux lacks at first, so that no refusal asks for it here."""
        requirement = f"systolica[{extra}] @ {self._requirement}"
        ended = self.call(UV, "pip", "install", "--python", self.python, requirement)
        assert "does not have an extra" not in ended.stderr

    def save_model(self, name):
        """As model.tflite, with an input in x.npy. Returns LiteRT's outputs for that."""
        inputs = inputs_for(graph_of(name))
        (self.folder / "model.tflite").write_bytes(packed(name))
        np.save(self.folder / "x.npy", *inputs)
        self.add_extra("tflite", "inspect model.tflite")
        return litert(packed(name), *inputs)


def newest_version():
    """The last Python for which all dependencies and extras can be had."""
    minor = int(OLDEST.partition(".")[2])
    while True:
        options = "--all-extras", "--python", sys.executable, f"--python-version=3.{minor + 1}"
        command = [UV, "pip", "compile", CHECKOUT / "pyproject.toml", *options]
        if (ended := subprocess.run(command, capture_output=True, text=True)).returncode:
            assert "No solution found" in ended.stderr, ended.stderr
            return f"3.{minor}"
        minor += 1


@pytest.fixture(
    scope="module",
    params=[pytest.param(age, marks=pytest.mark.xdist_group(age)) for age in ("oldest", "newest")],
)
def computer(request, tmp_path_factory):
    """A Python, and a cache of its own that holds only the simulators' compilers."""
    folder = tmp_path_factory.mktemp(request.param)
    version = OLDEST if request.param == "oldest" else newest_version()
    python = sys.executable
    if version != "{}.{}".format(*sys.version_info):
        (prefix := folder / "python").mkdir()
        package = f"python {version}.* *_cp{version.replace('.', '')}*"
        installer = sys.executable, "-m", "systolica_sim.toolchain.installer"
        subprocess.run([*installer, prefix, prefix, package], check=True)
        python = prefix / "bin/python"
    (tools := cache_root() / "tools").mkdir(parents=True, exist_ok=True)
    (cache := folder / "cache").mkdir()
    (cache / "tools").symlink_to(tools)
    return python, version, cache


@pytest.fixture(scope="module", params=["wheel", "git"])
def user(request, computer, tmp_path_factory):
    python, version, cache = computer
    folder = tmp_path_factory.mktemp(request.param)
    found = Installation(folder, python, SYSTOLICA_CACHE=str(cache))
    if request.param == "wheel":
        # A refusal's remedy is for pip if there is one, which is slow, and otherwise for uv.
        found.install_wheel(with_pip=version == OLDEST)
    else:
        changed = found.call("git", "-C", CHECKOUT, "status", "--short", "--", *SOURCE).stdout
        assert not changed, "a git URL installs the last commit, so commit these first"
        found.install(f"git+{CHECKOUT.as_uri()}")
    assert found.call(found.python, "--version").stdout.startswith(f"Python {version}.")
    return found


def test_every_subcommand_and_extra_has_a_test_here():
    names = {f"test_{command}" for command in get_command(make_app()).commands}
    names |= {f"test_the_{extra}_extra" for extra in PROJECT["optional-dependencies"]}
    assert names - globals().keys() == set()


def test_from_a_wheel(tmp_path):
    (user := Installation(tmp_path)).install_wheel()
    report = user.report("run 64x64x64 --config icebreaker")
    assert report["correct"]
    assert report["cycles"] >= 64**3 / 16

    (user.folder / "model.tflite").touch()
    user.add_extra("tflite", "estimate model.tflite")
    assert "extra" not in user.systolica("estimate model.tflite", status=2).stderr


@install
def test_run(user):
    report = user.report(f"run 16x16x16 {SMALL}")
    assert report["correct"] and report["cycles"] >= 16**3 / 2


@install
def test_estimate(user):
    assert user.report("estimate 64x64x64")["cycles"] == sy.predict(sy.Gemm(64, 64, 64)).cycles


@install
def test_analyze(user):
    run = user.report(f"run 16x16x16 {SMALL} --trace a.fst")
    assert user.report("analyze a.fst --html a.html --perfetto a.json")["cycles"] == run["cycles"]
    assert f"{run['cycles']:,}" in (user.folder / "a.html").read_text()


@install
def test_explore(user):
    sweep = f"explore 16x16x16 {SMALL} --sweep latency=32,64 --record sweep.jsonl --html b.html"
    near, far = user.report(sweep)["points"]
    assert not near["predicted"] and near["cycles"] < far["cycles"]
    assert (user.folder / "b.html").stat().st_size > 100_000


@install
def test_generate(user, tmp_path):
    """Amaranth names signals from Python's bytecode, which differs between versions."""
    user.report("generate -o rtl --set rows=2 --set cols=2 --set cores=2")
    sy.generate(sy.Config(rows=2, cols=2, cores=2), tmp_path)
    theirs, ours = ((each / "systolica.v").read_text() for each in (user.folder / "rtl", tmp_path))
    assert re.findall(DECLARATION, theirs) == re.findall(DECLARATION, ours) != []
    for name in "systolica.h", "systolica.core":
        assert (user.folder / "rtl" / name).read_text() == (tmp_path / name).read_text()


@install
@pytest.mark.parametrize("simulator", ["icarus", "verilator"])
def test_verify(user, simulator):
    report = user.report(f"verify --sim {simulator} {SMALL} --only random --seeds 1 --jobs 1")
    assert report["passed"]


@install
def test_export(user):
    user.report("export 8x8x8 -o firmware --name product")
    user.call("cc", "-std=c99", "-Werror", "-c", *(user.folder / "firmware").glob("*.c"))


@install
def test_selftest(user):
    config = sy.load_config("icebreaker", [*SETTINGS, "addr_bits=16", "ring_commands=16"])
    design = Design.around(BlockRam(config, kib=16), clock_hz=1e8, baud=25_000_000)
    with SimulatedBoard(design) as board:
        assert user.report(f"selftest --backend {board.backend}")["passed"]


@install
def test_cache(user):
    user.report(f"run 4x4x4 {SMALL}")
    assert user.report("cache")["parts"]["verilator"]


@install
def test_the_sim_extra(user):
    user.add_extra_by_name("sim")
    assert user.report(f"run 4x4x4 {SMALL} --backend cocotb-icarus")["correct"]


@install
def test_the_dtypes_extra(user):
    user.add_extra_by_name("dtypes")
    assert user.report("run 8x8x8 --set dtype=bfloat16 --backend model")["correct"]


@install
def test_the_tflite_extra(user):
    expected = user.save_model("dense")
    user.report("run model.tflite --input x.npy -o y.npy --backend model")
    np.testing.assert_array_equal([np.load(user.folder / "y.npy")], expected)


@install
def test_inspect(user):
    user.save_model("residual")
    assert user.report("inspect model.tflite")["supported"]
    assert not user.report(f"inspect model.tflite {SMALL}")["supported"]


@install
def test_compile(user):
    expected = user.save_model("residual")
    user.report("compile model.tflite -o model.sy")
    user.report("run model.sy --input x.npy -o y.npy --backend model")
    np.testing.assert_array_equal([np.load(user.folder / "y.npy")], expected)


@install
def test_the_images_extra(user):
    user.add_extra_by_name("images")
    user.save_model("residual")
    Image.new("RGB", (40, 30), "orange").save(user.folder / "photo.jpg")
    assert user.report("run model.tflite --input photo.jpg --backend model")["correct"]


@install
def test_the_onnx_extra(user):
    (b := Builder()).save(user.folder / "float.onnx", classifier(b))
    np.save(user.folder / "samples.npy", b.random.normal(size=(4, 3, 12, 12)))
    user.add_extra("onnx", line := "run float.onnx --calibrate samples.npy --backend model")
    assert user.report(line)["correct"]


@install
def test_the_transformers_extra(user):
    tiny(user.folder / "llama", num_hidden_layers=1)
    user.add_extra("transformers", line := "run hf:llama --prompt Once --tokens 2 --backend model")
    report = user.report(line)
    assert report["correct"] and len(report["text"]) >= 2


@install
def test_the_cluster_extra(user):
    line = "run 4x4x4 --backend model --scheduler"
    with socket.create_server(("127.0.0.1", 0)) as stand_in:
        user.add_extra("cluster", f"{line} tcp://127.0.0.1:{stand_in.getsockname()[1]}")
    with closing(Cluster(user.folder, installed=user.python)) as cluster:
        cluster.add_worker("worker")
        assert user.report(f"{line} {cluster.address}")["correct"]


@install
def test_the_fpga_extra(user, tiny_liberty):
    shutil.copy(tiny_liberty, user.folder)
    user.add_extra("fpga", line := f"resources --target {tiny_liberty.name} {SMALL}")
    assert user.report(line)["area_um2"] > 0


@install
def test_resources(user):
    user.add_extra("fpga", line := f"resources --target ice40 {SMALL}")
    assert user.report(line)["resources"]["dsps"] == 1


@install
def test_build(user):
    user.add_extra("fpga", line := f"build icebreaker {SMALL} -o out --clock 20")
    assert (user.folder / user.report(line)["bitstream"]).stat().st_size > 100_000


@install
def test_the_litex_extra(user):
    user.add_extra("litex", "soc")
    user.call(user.python, "-c", "from systolica.litex import add_systolica")


@install
def test_soc(user):
    line = "soc --set rows=2 --set cols=2 --set bus_bits=64 --set vector_lanes=0"
    user.add_extra("litex", line)
    report = user.report(line)
    assert report["correct"] and report["interrupts"]


@install
def test_the_example_board_builds_from_a_wheel(tmp_path):
    (user := Installation(tmp_path)).install_wheel()
    shutil.copy(CHECKOUT / "examples/boards/colorlight.py", tmp_path)
    user.add_extra("fpga", line := "build colorlight.py -o out")
    report = user.report(line)
    assert report["meets_timing"] and (tmp_path / report["bitstream"]).stat().st_size > 100_000
