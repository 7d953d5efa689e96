"""Building a design for cocotb, and running test modules on it.

cocotb's own runner takes its simulator from this process's `PATH` and builds anew for each
directory. This one uses the toolchain and the cache.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cocotb_tools.config
import find_libpython
from cocotb_tools.check_results import get_results

from systolica_hw.spec.errors import InputError
from systolica_hw.support import progress
from systolica_hw.support.cache import cached, digest

from ..errors import SimulationError, ToolError, tail
from ..process import python_environment
from ..toolchain import ICARUS, find
from ..trace import Trace
from ..trace.recording import Recording, check_trace
from ..trace.signals import ports_and_probes
from ..verilator.compiler import Program, build
from ..verilator.tracing import traced
from .tracing import DUMPER, icarus_dumper, raw_name, trace_arguments

__all__ = ["LOG", "RESULTS", "SIMULATORS", "Simulation", "build_simulation", "run_bench"]

SIMULATORS = ("icarus", "verilator")
LOG = "simulation.log"
RESULTS = "results.xml"

_TRACED_MAIN = Path(__file__).parents[1] / "verilator" / "harness" / "cocotb_traced.cpp"
_EXIT_SECONDS, _TRACED_EXIT_SECONDS = 5, 120


@dataclass(frozen=True)
class Simulation:
    """A compiled design that will run any cocotb test module."""

    top: str
    command: tuple[str, ...]
    settings: Mapping[str, str]
    """Environment variables that this simulator needs."""
    trace: Trace | None = None
    recording: Recording | None = None

    def start(
        self, module: str, directory: Path, env: Mapping[str, str], **options: Any
    ) -> "subprocess.Popen[bytes]":
        """Start a module's tests. They run in `directory`, and leave `LOG` and `RESULTS` there.

        `env` adds to the environment, and `options` are those of `subprocess.Popen`.
        """
        environment = {
            **python_environment(),
            **self.settings,
            "GPI_USERS": f"{_libpython()};{cocotb_tools.config.pygpi_entry_point()}",
            "PYGPI_PYTHON_BIN": sys.executable,
            "TOPLEVEL_LANG": "verilog",
            "COCOTB_TOPLEVEL": self.top,
            "COCOTB_TEST_MODULES": module,
            "COCOTB_RESULTS_FILE": RESULTS,
            "COCOTB_ANSI_OUTPUT": "0",
            # By default pytest rewrites the assertions of every module imported, which is slow.
            "COCOTB_REWRITE_ASSERTION_FILES": f"{module.rpartition('.')[2]}.py",
            # cocotbext-axi's deprecated calls would otherwise fill the tail of every log.
            "PYTHONWARNINGS": "ignore::DeprecationWarning",
            **env,
        }
        (directory / RESULTS).unlink(missing_ok=True)
        with (directory / LOG).open("wb") as log:
            return subprocess.Popen(
                self.command,
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                **options,
            )

    def finish(self, child: "subprocess.Popen[bytes]", directory: Path) -> int:
        """Wait for a simulator that is ending, or else kill it, and return its status.

        The trace is published unless a signal ended the simulator, which leaves it unclosed.
        """
        try:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_TRACED_EXIT_SECONDS if self.trace else _EXIT_SECONDS)
        finally:
            child.kill()
        status = child.wait()
        raw = directory / raw_name(self.trace) if self.trace else None
        if self.recording and raw and raw.exists() and status >= 0:
            self.recording.publish(raw)
        return status


def build_simulation(
    verilog: Path,
    top: str,
    simulator: str,
    trace: Trace | None = None,
    *,
    bandwidth: float | None = None,
) -> Simulation:
    """Compile a Verilog-2005 file, unless it is cached. Time is in nanoseconds.

    In Verilator, tests see only the top module's signals, which keeps it fast. Main memory's
    `bandwidth` is only noted in the trace.
    """
    if simulator not in SIMULATORS:
        raise InputError(f"no simulator is called {simulator!r}: choose {' or '.join(SIMULATORS)}")
    if not verilog.is_file():
        raise InputError(f"{verilog} is not a file")
    if trace:
        check_trace(trace)
    simulation = (_icarus if simulator == "icarus" else _verilator)(verilog, top, trace)
    if not trace:
        return simulation
    command = (*simulation.command, *trace_arguments(trace, simulator))
    recording = Recording(trace, verilog, top, bandwidth)
    return replace(simulation, command=command, trace=trace, recording=recording)


def run_bench(
    verilog: Path,
    top: str,
    module: str | Path,
    simulator: str,
    *,
    testcase: str | Sequence[str] = (),
    seed: int = 0,
    env: Mapping[str, str] | None = None,
    directory: Path | None = None,
    trace: Trace | None = None,
) -> int:
    """Run cocotb tests on a design and return how many ran. Raise unless some did and all passed.

    `module` is an importable name, or the path of a Python file. `testcase` names the tests to
    run, by default all. `seed` seeds `random`. `directory`, if given, keeps the log and results.
    `trace` is written whether or not the tests pass.
    """
    simulation = build_simulation(verilog, top, simulator, trace)
    settings = {"COCOTB_RANDOM_SEED": str(seed), **(env or {})}
    if isinstance(module, Path):
        path = [str(module.absolute().parent), python_environment()["PYTHONPATH"]]
        module, settings["PYTHONPATH"] = module.stem, os.pathsep.join(path)
    if names := [testcase] if isinstance(testcase, str) else testcase:
        # A parametrized test's name goes on after a slash.
        settings["COCOTB_TEST_FILTER"] = rf"\.({'|'.join(map(re.escape, names))})(/|$)"

    with tempfile.TemporaryDirectory(prefix="systolica-") as scratch:
        directory = directory or Path(scratch)
        directory.mkdir(parents=True, exist_ok=True)
        with simulation.start(module, directory, settings) as child:
            try:
                child.wait()
            finally:
                # Interrupted, a simulator closes its trace; killed, it cannot.
                child.send_signal(signal.SIGINT if trace else signal.SIGKILL)
                status = simulation.finish(child, directory)
        results = directory / RESULTS
        tests, failures = get_results(results) if results.is_file() else (0, 0)
        if failures:
            problem = f"{failures} of {tests} tests failed"
        elif status:
            problem = f"the simulator stopped with status {status}"
        elif not tests:
            problem = "no test ran"
        else:
            return tests
        log = (directory / LOG).read_text(errors="replace")
    raise SimulationError(f"{module} on {top} in {simulator}, seed {seed}: {problem}:{tail(log)}")


def _icarus(verilog: Path, top: str, trace: Trace | None) -> Simulation:
    icarus, design = find(ICARUS), verilog.read_bytes()
    # As SystemVerilog, `always @*` would not run at time 0 and its outputs would stay X.
    flags = ["-g2005", "-s", top, "-f", "options", "-o", "design.vvp", verilog.name]
    options = "+timescale+1ns/1ps\n"
    if trace:
        design += icarus_dumper(trace, top, ports_and_probes(verilog, top)).encode()
        flags = ["-s", DUMPER, *flags]

    def compile_design(directory: Path) -> None:
        (directory / "options").write_text(options)
        (directory / verilog.name).write_bytes(design)
        command = ["iverilog"]
        if icarus.prefix:
            # It starts its stages through a shell, which would split the cache's path at a space.
            library = icarus.prefix / "lib" / "ivl"
            (directory / "stages").symlink_to(library)
            command += ["-Bstages", f"-BM{library}"]
        with progress.task(f"Compiling {top} with Icarus Verilog"):
            icarus.run(f"compiling {top}", [*command, *flags], directory)

    # The compiled file names its simulator's modules by their paths.
    vvp = icarus.which("vvp")
    entry = cached("icarus", digest(design, flags, options, icarus.version, vvp), compile_design)
    vpi = cocotb_tools.config.lib_entry("vpi", "icarus")
    return Simulation(top, (vvp, "-n", "-m", vpi, str(entry / "design.vvp")), {})


def _verilator(verilog: Path, top: str, trace: Trace | None) -> Simulation:
    libraries = cocotb_tools.config.libs_dir
    link_flags = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lcocotbvpi_verilator"]
    if sys.platform == "linux":
        # cocotb's libraries need the system's, which a conda-forge linker does not search.
        link_flags.append("-Wl,--allow-shlib-undefined")
    program = Program(
        name="simulation",
        main=cocotb_tools.config.share_dir / "lib" / "verilator" / "verilator.cpp",
        runtime=("verilated_vpi.cpp", "verilated_dpi.cpp"),
        control=f'public_flat_rw -module "{top}" -var "*"',
        verilator_flags=("--vpi",),
        link_flags=tuple(link_flags),
    )
    if trace:
        # The digest is there so that the cache misses once cocotb's own source changes.
        include = (f"-I{program.main.parent}", f"-DCOCOTB={digest(program.main.read_bytes())}")
        program = replace(program, main=_TRACED_MAIN, compile_flags=include)
        program = traced(program, trace, verilog, top)
    # State without an initial value starts as garbage, as it does in the C++ harness.
    garbage = ("+verilator+rand+reset+2", "+verilator+seed+1")
    command = (str(build(program, verilog, top)), *garbage)
    return Simulation(top, command, {"COCOTB_TRUST_INERTIAL_WRITES": "1"})


def _libpython() -> str:
    path: str | None = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if path is None:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise ToolError(
            f"cocotb needs Python's shared library, and {sys.executable} has none. Install it "
            f"(libpython{version} on Debian and Ubuntu), or name it in LIBPYTHON_LOC."
        )
    return path
