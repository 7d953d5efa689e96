"""An accelerator on an FPGA: a bitstream for a board, or an estimate of what it would take."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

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

from ..runtime.settings import ConfigLike, as_config

__all__ = ["build", "estimate_resources"]


def build(
    board: str,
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
) -> Build:
    """Make a bitstream in a folder, which also receives the tools' logs, and report on it.

    Whatever is `None` is the board's own. The clock is the fastest that the board's PLL makes, up
    to `clock_mhz`. `native` takes the tools from PATH in place of YoWASP's, and `program` loads the
    bitstream into the board. Raises `FitError` or `TimingError`, which say what to change.
    """
    from systolica_fpga.flow.build import NAME, Flow

    chosen = find_board(board)
    if program and synthesis_only:
        raise InputError("synthesis alone makes no bitstream to program")
    name, *arguments = chosen.programmer.command
    programmer = native_tool(name, f"install {chosen.programmer.package}") if program else None
    flow = Flow(
        board=chosen,
        config=chosen.config if config is None else as_config(config),
        folder=as_path(directory),
        clock_hz=chosen.clock_hz(clock_mhz),
        seed=chosen.seed if seed is None else seed,
        yosys_options=chosen.yosys_options if yosys_options is None else yosys_options,
        nextpnr_options=chosen.nextpnr_options if nextpnr_options is None else nextpnr_options,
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
