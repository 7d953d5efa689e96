"""Systolica works with only the packages that it installs on Arm Linux."""

import json
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .host.tflite_models.zoo import packed

CHECKOUT = Path(__file__).parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
SOURCES = [CHECKOUT / folder for folder in ("hw", "sim", "fpga", "host")]

MAIN = """
import contextlib, io, json, sys
sys.path[:0] = json.loads(sys.argv[1])
import systolica as sy
from systolica.cli import main

names, ends = [getattr(sy, name) for name in sy.__all__], {}
import systolica.boards.linux.uio
for line in sys.argv[2:]:
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(line.split())
        except SystemExit as end:
            ends[line] = end.code, " ".join(err.getvalue().split())
print(json.dumps(ends))
"""

WORKING = [
    "run 9x10x11 --backend model",
    "run model.tflite --backend model",
    "compile model.tflite -o model.sy",
    "run model.sy --backend model",
    "inspect model.tflite",
    "estimate 64x64x64",
    "export model.tflite -o firmware",
    "explore 8x8x8 --sweep rows=4,8 --predict --jobs 1 --record sweep.jsonl",
]
REFUSED = {
    "run 4x4x4": "sim",
    "run 4x4x4 --backend cocotb-icarus": "sim",
    "run 4x4x4 --trace a.fst": "sim",
    "generate -o rtl": "sim",
    "verify --sim icarus": "sim",
    "analyze trace.vcd": "sim",
    "explore 8x8x8 --sweep rows=4,8 --jobs 1 --record sweep.jsonl": "sim",
    "run 4x4x4 --backend model --set dtype=bfloat16": "dtypes",
    "run 4x4x4 --backend model --set dtype=int4": "dtypes",
    "run model.tflite --backend model --input photo.jpg": "images",
}


def installed(requirements, machine):
    """The distributions that pip would install for these requirements."""
    found, pending = set(), list(map(Requirement, requirements))
    platform = {"sys_platform": "linux", "platform_machine": machine, "extra": ""}
    while pending:
        each = pending.pop()
        name = canonicalize_name(each.name)
        if name not in found and (not each.marker or each.marker.evaluate(platform)):
            found.add(name)
            pending += map(Requirement, distribution(name).requires or ())
    return found


@pytest.mark.parametrize(("machine", "compiled"), [("aarch64", set()), ("armv7l", {"numpy"})])
def test_every_dependency_has_a_wheel(machine, compiled):
    def fits(wheel):
        name = wheel["url"].rpartition("/")[2]
        return name.endswith("-any.whl") or ("manylinux" in name and machine in name)

    locked = tomllib.loads((CHECKOUT / "uv.lock").read_text())["package"]
    lacking = {each["name"] for each in locked if not any(map(fits, each.get("wheels", ())))}
    assert installed(PROJECT["dependencies"], machine) & lacking == compiled


@pytest.fixture(scope="module")
def ends(tmp_path_factory):
    """How each command line ends on 32-bit Arm, which installs the least."""
    folder, packages = tmp_path_factory.mktemp("user"), tmp_path_factory.mktemp("packages")
    wanted = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["tflite"]]
    for each in map(distribution, {"systolica", *installed(wanted, "armv7l")}):
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            (packages / top).symlink_to(each.locate_file(top))
    (folder / "model.tflite").write_bytes(packed("residual"))
    (folder / "photo.jpg").touch()
    (folder / "trace.vcd").touch()
    path = json.dumps(list(map(str, [*SOURCES, packages])))
    command = [sys.executable, "-I", "-S", "-c", MAIN, path, *WORKING, *REFUSED]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


@pytest.mark.parametrize("line", WORKING)
def test_what_needs_no_simulator_works(ends, line):
    assert ends[line][0] == 0, ends[line]


@pytest.mark.parametrize(("line", "extra"), REFUSED.items())
def test_the_rest_names_the_extra_that_it_needs(ends, line, extra):
    status, message = ends[line]
    assert (status, f"needs the {extra} extra" in message) == (2, True), message
