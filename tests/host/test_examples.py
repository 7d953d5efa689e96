import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_hand_written_kernel_is_exact(capsys):
    runpy.run_path(str(ROOT / "examples/kernel.py"))["main"]("model")
    assert capsys.readouterr().out.startswith("exact: 49 commands")


@pytest.mark.parametrize("causal", [False, True])
def test_the_attention_block_is_near_float64(causal):
    main = runpy.run_path(str(ROOT / "examples/attention_block.py"))["main"]
    assert main("model", causal) < 0.05
