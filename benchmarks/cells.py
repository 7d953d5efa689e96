"""The default design in sky130's standard cells: the command's time, and the manual's figures."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from targets import show, systolica

from systolica_fpga.flow.tools import find_tool

LIBRARY = "sky130_fd_sc_hd__tt_025C_1v80.lib.gz"
PAGE = Path(__file__).parents[1] / "docs" / "standard-cells.md"


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help=f"holds {LIBRARY}")
    if not (library := parser.parse_args().directory / LIBRARY).is_file():
        parser.error(f"there is no {library}")
    with tempfile.TemporaryDirectory() as empty:
        # Yosys compiles itself on its first use, which is no part of the command.
        find_tool("yosys").run(["-V"], Path(empty))
        os.environ["SYSTOLICA_CACHE"] = empty
        start = time.monotonic()
        found, cpu = systolica("resources", "--target", str(library))
        minutes = (time.monotonic() - start) / 60
    figures = {"area": f"{found['area_um2']:,.0f} µm²", "Fmax": f"{found['fmax_mhz']:,.1f} MHz"}
    page, took = PAGE.read_text("utf-8"), f"{minutes:.1f} min (CPU {cpu / 60:.1f} min)"
    return show(
        [
            ("resources in sky130, nothing cached", took, "under 10 min", minutes < 10),
            *((name, text, f"as in {PAGE.name}", text in page) for name, text in figures.items()),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
