"""An accelerator in standard cells: its area and its Fmax, before layout."""

import json
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import systolica_fpga.cells
import systolica_hw
from systolica_fpga.cells.estimate import CellEstimate, bit_area, measure
from systolica_fpga.cells.hierarchy import TOP, partition
from systolica_fpga.cells.liberty import read_liberty
from systolica_fpga.cells.library import Library
from systolica_fpga.cells.synthesis import synthesise
from systolica_fpga.flow.tools import find_tool
from systolica_hw.spec.config import Config
from systolica_hw.support import progress
from systolica_hw.support.cache import cached, digest, digest_tree
from systolica_hw.support.files import as_path

from ..runtime.settings import ConfigLike, as_config

__all__ = ["estimate_cells", "measure_cells"]


def estimate_cells(
    config: ConfigLike,
    library: str | PathLike[str] | Library,
    *,
    bit_area_um2: float | None = None,
    native: bool = False,
) -> CellEstimate:
    """What Yosys makes of an accelerator with the cells of a Liberty file, which may be gzipped.

    Each bit of RAM is priced at `bit_area_um2`, by default a third of the library's flip-flop.
    The synthesis is cached, so another price costs no time.
    """
    config = as_config(config)
    library = library if isinstance(library, Library) else read_liberty(as_path(library))
    price = bit_area(library, bit_area_um2)
    return CellEstimate.priced(measure_cells(config, library, native=native), price)


def measure_cells(config: Config, library: Library, *, native: bool = False) -> dict[str, Any]:
    """The part of an estimate that takes time, from the cache if it is there."""
    yosys = find_tool("yosys", native=native)

    def build(entry: Path) -> None:
        from systolica_hw.export.verilog import block_rtlil
        from systolica_hw.rtl.top import Accelerator

        description = f"Synthesising a {config.rows}×{config.cols} array for {library.name}"
        with progress.task(description), TemporaryDirectory(dir=entry) as work:
            design = partition(block_rtlil(Accelerator(config), TOP))
            measured = measure(synthesise(design, library, yosys, Path(work)), design)
        (entry / "cells.json").write_text(json.dumps(measured))

    sources = [digest_tree(Path(each.__path__[0])) for each in (systolica_hw, systolica_fpga.cells)]
    tools = version("amaranth"), yosys.version()
    key = digest(config.model_dump_json(), library.digest, *sources, *tools)
    return dict(json.loads((cached("resources", key, build) / "cells.json").read_text()))
