"""A bitstream for a board: elaborate, synthesise, place and route, pack.

Amaranth's platform writes the constraints and the commands. They are run here one by one, to show
progress and to stop as soon as the design is known not to fit.
"""

import gc
import hashlib
import json
import re
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from amaranth.hdl import UnusedElaboratable

from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import dump_config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.units import as_integer
from systolica_hw.support.files import replacing

from ..board import Board, Top
from ..floorplan import assign_sites
from ..vendor import PllFamily
from .advice import check_fit, check_sites, check_timing, clock_warnings
from .delays import slowest_from
from .errors import BuildError
from .report import Build, read_primitives
from .timing import read_timing
from .tools import Tool, find_tool

__all__ = ["NAME", "Flow"]

NAME = "systolica_top"
"""Of the top module, and of the files in a build's folder."""

_STATISTICS, _REPORT, _STAMP = (f"{NAME}.{end}" for end in ("stat.json", "report.json", "stamp"))
_DELAYS = f"{NAME}.sdf"
_SITES = re.compile(r"Info:\s+(\w+):\s+(\d+)/\s*(\d+)\s+\d+%")
_ROUTING = re.compile(r"Info: Routing (\d+) arcs")
_ARCS_LEFT = re.compile(r"Info:\s+\d+ \|[ \d]+\|[ \d]+\|\s+(\d+)\|")

# These trade some LUTs for a faster clock.
_SHORT_PATHS = (
    # A sum or comparison of a few bits is quicker in LUTs, merged with the logic around it.
    "wreduce",
    "techmap t:$lt t:$le t:$gt t:$ge t:$add t:$sub t:$neg %% r:A_WIDTH<=5 %i r:B_WIDTH>5 %d",
    # By default ABC lets every path grow as long as the longest, though it knows no wire's length.
    "scratchpad -set abc9.script +&sweep;&dc2;&dch,-f;&if,-W,700,-t",
)
# A cell that was synthesised once is flattened afterwards, so each copy loses its unused logic.
_FLATTEN = ("setattr -unset keep_hierarchy", "flatten", "opt_clean", f"hierarchy -top {NAME}")
_COUNT = f"tee -q -o {_STATISTICS} stat -json -top {NAME}"


@dataclass(frozen=True, kw_only=True)
class Flow:
    """One build, with everything that decides its bitstream."""

    board: Board
    config: Config
    folder: Path
    clock_hz: float
    seed: int
    yosys_options: Sequence[str]
    nextpnr_options: Sequence[str]
    native: bool
    task: Callable[..., AbstractContextManager[Any]]
    """Announces a step by its description and, if known, its total; the result has `update`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", as_integer("seed", self.seed, 0, (1 << 31) - 1))
        self.board.baud_at(self.clock_hz)
        for option in self.yosys_options:
            # The options become part of a Yosys script, so they must not hold a separator.
            if not re.fullmatch(r"[\w.+-]+", option):
                raise InputError(f"{option!r} is not an option of {self.board.family.synthesis}")
            if reason := self.board.family.unsafe_options.get(option):
                raise InputError(f"Yosys must not be given {option}: {reason}")

    def run(self, *, synthesis_only: bool = False) -> Build:
        """Make the bitstream, or raise a `BuildError` that says what to change."""
        board, platform, family = self.board, self.board.platform(), self.board.family()
        names = ["yosys"] if synthesis_only else platform.required_tools[:3]
        tools = {name: find_tool(name, native=self.native) for name in names}

        files = self._elaborate(platform, family)

        bitstream = self.folder / f"{NAME}{family.bitstream_suffix}"
        for outdated in bitstream.name, _REPORT, _DELAYS, f"{NAME}.tim":
            (self.folder / outdated).unlink(missing_ok=True)
        for name, text in files.items():
            (self.folder / name).write_text(text, "utf-8")
        synthesise, place, pack = json.loads(files[f"build_{NAME}.json"])["commands"]

        self._synthesise(tools["yosys"], synthesise[1:], files)
        used = family.count(read_primitives(self.folder / _STATISTICS))
        check_fit(board, self.config, used)
        build = Build(
            board.name,
            self.config,
            self.clock_hz / 1e6,
            self.seed,
            used,
            board.capacity,
            (*family.warnings, *clock_warnings(board, self.clock_hz)),
        )
        if synthesis_only:
            return build

        if board.floorplan:
            self._fix_sites()
        self._place_and_route(tools[place[0]], place[1:])
        timing = read_timing(self.folder / _REPORT)
        if family.dsp_output_ns:
            path = slowest_from(self.folder / _DELAYS, family.dsp_output_ns)
            if path and (mhz := 1e3 / (path.logic_ns + path.routing_ns)) < timing["fmax_mhz"]:
                timing |= {"fmax_mhz": mhz, "critical_path": path}
        build = replace(build, bitstream=bitstream, **timing)
        with self.task("Packing the bitstream"):
            tools[pack[0]].run(pack[1:], self.folder)
        check_timing(board, build)
        return build

    def _elaborate(self, platform: Any, family: PllFamily) -> dict[str, str]:
        """The tools' input files, unless the design is already known not to fit."""
        platform.get_cell = family.get_cell
        with self.task(f"Elaborating a {self.config.rows}×{self.config.cols} array"), _quietly():
            plan = platform.prepare(
                Top(self.board, self.config, self.clock_hz),
                NAME,
                # Source locations would make the bitstream depend on where Systolica is installed.
                emit_src=False,
                script_after_read="\n".join([*family.preparation, *_SHORT_PATHS]),
                synth_opts=" ".join(self.yosys_options),
                script_after_synth="\n".join([*(_FLATTEN if family.kept_variants else ()), _COUNT]),
                nextpnr_opts=f"--seed {self.seed} --freq {self.clock_hz / 1e6} "
                f"--timing-allow-fail --report {_REPORT}"
                + (f" --sdf {_DELAYS}" if family.dsp_output_ns else ""),
            )
        unwanted = f"{NAME}.debug.v", f"build_{NAME}.sh", f"build_{NAME}.bat"
        files = {name: text for name, text in plan.files.items() if name not in unwanted}
        check_fit(self.board, self.config, family.count_placed(files[f"{NAME}.il"]))
        files[f"{NAME}.il"] += "\n" + "".join(family.modules.values())
        return files | {f"{NAME}.toml": dump_config(self.config)}

    def _synthesise(self, yosys: Tool, arguments: list[str], files: dict[str, str]) -> None:
        """Keep the folder's netlist if it came from the same inputs, as when trying seeds."""
        sources = files[f"{NAME}.ys"], files[f"{NAME}.il"], self.board.regions(self.config)
        inputs = repr((yosys.version(), *sources))
        digest, stamp = hashlib.sha256(inputs.encode()).hexdigest().encode(), self.folder / _STAMP
        products = stamp, self.folder / _STATISTICS, self.folder / f"{NAME}.json"
        if all(path.is_file() for path in products) and stamp.read_bytes() == digest:
            return
        stamp.unlink(missing_ok=True)
        with self.task("Synthesising with Yosys"):
            yosys.run(arguments, self.folder)
        stamp.write_bytes(digest)

    def _fix_sites(self) -> None:
        """Write the board's floorplan into the netlist."""
        path = self.folder / f"{NAME}.json"
        netlist = json.loads(path.read_bytes())
        cells = netlist["modules"][NAME]["cells"]
        types = {name: cell["type"] for name, cell in cells.items()}
        for name, site in assign_sites(self.board.regions(self.config), types).items():
            cells[name]["attributes"]["BEL"] = site
        # The next build trusts this file, so an interrupted one must not leave half of it.
        with replacing(path) as file:
            file.write(json.dumps(netlist).encode())

    def _place_and_route(self, nextpnr: Tool, arguments: list[str]) -> None:
        arguments = [word for word in arguments if word != "--quiet"] + [*self.nextpnr_options]
        sites: dict[str, tuple[int, int]] = {}
        with ExitStack() as step:
            task, arcs = step.enter_context(self.task("Placing with nextpnr")), 0

            def watch(line: str) -> None:
                nonlocal task, arcs
                if found := _SITES.match(line):
                    sites[found[1]] = int(found[2]), int(found[3])
                elif found := _ROUTING.match(line):
                    step.close()
                    arcs = int(found[1])
                    task = step.enter_context(self.task("Routing with nextpnr", arcs))
                elif found := _ARCS_LEFT.match(line):
                    task.update(completed=max(0, arcs - int(found[1])))

            try:
                nextpnr.run(arguments, self.folder, watch)
            except BuildError:
                check_sites(self.board, self.config, sites)
                raise


@contextmanager
def _quietly() -> Iterator[None]:
    """If elaboration is given up, free its blocks without a warning that each was never used."""
    try:
        yield
    except (InputError, KeyboardInterrupt) as error:
        with warnings.catch_warnings(action="ignore", category=UnusedElaboratable):
            traceback.clear_frames(error.__traceback__)
            gc.collect()
        raise
