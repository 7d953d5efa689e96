import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/soc_testbench/run.py"


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=pytest.mark.slow)])
def test_a_device_runs_inside_a_users_testbench(simulator, capsys):
    runpy.run_path(str(EXAMPLE))["main"](simulator)
    assert capsys.readouterr().out == f"1 passed in {simulator}\n"
