import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
MANUAL = (ROOT / "docs/workloads.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture(autouse=True)
def examples(cli):
    Path("examples").symlink_to(ROOT / "examples")


@pytest.mark.parametrize("line", "".join(blocks("sh")).splitlines())
def test_its_commands_run(cli, line):
    _, command, *arguments = shlex.split(line)
    quickly = ["--backend", "model", "--jobs", "1"] * (command == "run")
    assert cli(command, *arguments, *quickly).status == 0


def test_its_lists_are_read(cli):
    Path("a.csv").write_text("".join(blocks("csv")))
    assert len(cli("estimate", "a.csv", "--json").json["layers"]) == 3


def test_its_python_runs():
    names = {}
    exec("\n".join(blocks("python")), names)
    assert names["report"].total.correct


def test_it_names_every_key_of_the_json(cli):
    report = cli("run", "1x1x1", "--backend", "model", "--json").json
    assert [key for key in (*report, *report["layers"][0]) if f"`{key}`" not in MANUAL] == []
