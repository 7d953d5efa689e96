"""An accelerator on an FPGA: a bitstream for a board, or an estimate of what it would take."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import systolica_fpga
from systolica_fpga.boards import find_board
from systolica_fpga.flow.report import Build
from systolica_fpga.flow.tools import find_tool, native_tool
from systolica_fpga.resources import Resources
from systolica_hw.spec.errors import InputError
from systolica_hw.support import progress
from systolica_hw.support.cache import cached, digest, digest_tree
from systolica_hw.support.files import as_path, check_writable, make_folder
from systolica_sim.verilog import cached_verilog

from ..runtime.arrays import as_integer
from ..runtime.settings import ConfigLike, as_config

if TYPE_CHECKING:
    from systolica_fpga.board import Board

__all__ = ["build", "estimate_resources"]


def build(
    board: "str | PathLike[str] | Board",
    directory: str | PathLike[str],
    config: ConfigLike = None,
    *,
    clock_mhz: float | None = None,
    seed: int | None = None,
    yosys_options: Sequence[str] | None = None,
    nextpnr_options: Sequence[str] | None = None,
    native: bool = False,
    synthesis_only: bool = False,
    program: bool = False,
    baud: int | None = None,
    sdram_delay_ns: float | None = None,
) -> Build:
    """Make a bitstream in a folder, which also receives the tools' logs, and report on it.

    `board` is a name, a `Board`, or a Python file that defines one as `BOARD`. Whatever is `None`
    is the board's own. The clock is the fastest that the board's PLL makes, up to `clock_mhz`.
    `sdram_delay_ns` delays an SDRAM's clock. `native` takes the tools from PATH in place of
    YoWASP's, and `program` loads the bitstream into the board. Raises `FitError` or `TimingError`,
    which say what to change.
    """
    from systolica_fpga.flow.build import NAME, Flow

    chosen = _adjusted(
        find_board(board),
        sdram_delay_ns,
        baud=None if baud is None else as_integer("baud", baud, 1, (1 << 31) - 1),
        clock_mhz=clock_mhz,
        seed=seed,
        yosys_options=yosys_options,
        nextpnr_options=nextpnr_options,
    )
    if program and synthesis_only:
        raise InputError("synthesis alone makes no bitstream to program")
    programmer, arguments = None, list[str]()
    if program:
        if not chosen.programmer:
            raise InputError(f"{chosen.name} has no programmer: give its Board one")
        name, *arguments = chosen.programmer.command
        programmer = native_tool(name, f"install {chosen.programmer.package}")
    flow = Flow(
        board=chosen,
        config=chosen.config if config is None else as_config(config),
        folder=as_path(directory),
        clock_hz=chosen.clock_hz(),
        seed=chosen.seed,
        yosys_options=chosen.yosys_options,
        nextpnr_options=chosen.nextpnr_options,
        native=native,
        task=progress.task,
    )
    make_folder(flow.folder)
    check_writable(flow.folder / f"{NAME}{chosen.family.bitstream_suffix}")

    result = flow.run(synthesis_only=synthesis_only)
    if programmer and result.bitstream:
        with progress.task(f"Programming the {chosen.name}"):
            programmer.run([*arguments, result.bitstream.name], flow.folder)
    return result


def _adjusted(board: "Board", sdram_delay_ns: float | None, **fields: Any) -> "Board":
    """The board with each setting that is not `None`, which it checks as it does its own."""
    from systolica_fpga.external_sdram import ExternalSdram

    board = replace(board, **{name: value for name, value in fields.items() if value is not None})
    if sdram_delay_ns is None:
        return board
    if not isinstance(board.memory, ExternalSdram):
        raise InputError(f"{board.name} has no SDRAM whose clock could be delayed")
    return replace(board, memory=replace(board.memory, clock_delay_ns=sdram_delay_ns))


def estimate_resources(config: ConfigLike, target: str, *, native: bool = False) -> Resources:
    """What Yosys makes of an accelerator on an FPGA family: `ecp5`, `ice40` or `xc7`.

    Multipliers and RAMs are mapped as `build` maps them, and there is no bridge or main memory.
    The answer is cached.
    """
    from systolica_fpga.flow.estimate import synthesise_accelerator
    from systolica_fpga.vendor import find_family

    config, family = as_config(config), find_family(target)
    yosys = find_tool("yosys", native=native)

    def synthesise(entry: Path) -> None:
        description = f"Synthesising a {config.rows}×{config.cols} array for {family.name}"
        with progress.task(description), TemporaryDirectory(dir=entry) as work:
            used = synthesise_accelerator(config, family, yosys, Path(work))
        (entry / "resources.json").write_text(json.dumps(asdict(used)))

    source = Path(systolica_fpga.__file__).parent
    recipe = digest_tree(source / "vendor"), (source / "flow" / "estimate.py").read_bytes()
    key = digest(cached_verilog(config).read_bytes(), family.name, yosys.version(), *recipe)
    entry = cached("resources", key, synthesise)
    return Resources(**json.loads((entry / "resources.json").read_text()))
