import re
import runpy
from pathlib import Path

import pytest

import systolica as sy

ROOT = Path(__file__).parents[2]
OPERATOR = ROOT / "examples/absolute_difference.py"


def test_the_hand_written_kernel_is_exact(capsys):
    runpy.run_path(str(ROOT / "examples/kernel.py"))["main"]("model")
    assert capsys.readouterr().out.startswith("exact: 49 commands")


@pytest.mark.parametrize("causal", [False, True])
def test_the_attention_block_is_near_float64(causal):
    main = runpy.run_path(str(ROOT / "examples/attention_block.py"))["main"]
    assert main("model", causal) < 0.05


@pytest.mark.parametrize("keys", [{}, {"cores": 3}, {"rows": 4, "scratchpad_kib": 2}], ids=str)
def test_an_operator_of_the_users_own_is_exact(keys, capsys):
    runpy.run_path(str(OPERATOR))["main"]("model", sy.Config(**keys))
    assert capsys.readouterr().out.startswith("exact: ")


def test_that_operator_uses_only_public_names_and_is_the_one_in_the_manual():
    source = OPERATOR.read_text()
    assert re.findall(r".*\bsystolica\b.*", source) == ["import systolica as sy"]
    assert set(re.findall(r"\bsy\.(\w+)", source)) <= set(sy.__all__)
    assert set(re.findall(r"\bsy\.ops\.(\w+)", source)) <= set(sy.ops.__all__)
    definition = re.search(r"@sy.register.*?(?=\n\n\n)", source, re.S)[0]
    assert definition in (ROOT / "docs/operators.md").read_text()
