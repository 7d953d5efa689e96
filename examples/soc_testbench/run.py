"""Run `testbench.py` on `soc.v`: `python run.py [icarus|verilator]`.

Any other cocotb flow does as well, given `soc.v` and the file from `systolica generate`.
"""

import sys
import tempfile
from pathlib import Path

import systolica as sy
from systolica_sim.cocotb.runner import run_bench
from systolica_sim.verilog import cached_verilog

HERE = Path(__file__).parent


def main(simulator: str = "icarus") -> None:
    sources = [cached_verilog(sy.load_config("icebreaker")), HERE / "soc.v"]
    with tempfile.TemporaryDirectory() as scratch:
        design = Path(scratch, "design.v")
        design.write_bytes(b"".join(source.read_bytes() for source in sources))
        passed = run_bench(design, "soc", HERE / "testbench.py", simulator)
    print(f"{passed} passed in {simulator}")


if __name__ == "__main__":
    main(*sys.argv[1:])
