import os
import pickle

import pytest

from systolica_hw.export.verilog import block_verilog
from systolica_sim.cocotb.runner import run_bench
from systolica_sim.process import python_environment

from .bench import RECIPE_VARIABLE


@pytest.fixture(params=["icarus", pytest.param("verilator", marks=pytest.mark.slow)])
def simulator(request):
    return request.param


@pytest.fixture
def simulate(request, simulator, tmp_path):
    """Runs the calling module's cocotb tests on the Verilog of `build(*arguments, **keywords)`."""

    def simulate(build, *arguments, testcase=(), **keywords):
        verilog = tmp_path / "block.v"
        verilog.write_text(block_verilog(build(*arguments, **keywords), "block"))
        path = [str(request.config.rootpath), python_environment()["PYTHONPATH"]]
        env = {
            RECIPE_VARIABLE: pickle.dumps((build, arguments, keywords)).hex(),
            "PYTHONPATH": os.pathsep.join(path),
        }
        module = request.module.__name__
        run_bench(
            verilog, "block", module, simulator, testcase=testcase, env=env, directory=tmp_path
        )

    return simulate
