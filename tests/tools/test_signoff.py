import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOL = ROOT / "tools" / "signoff.py"
SHARED = ["reference_kernels", "resnet18", "simulator_speed", "targets"]

MAKEFILE = """
rtl host models:
\techo $@ >> ran
\t. ./$@.sh
"""
CHECKS = """
common = ["*.lock"]
[groups]
software = ["host*", ":!host_notes"]
[checks]
rtl = { inputs = ["rtl*"] }
host = { inputs = ["rtl*", "software"] }
models = { inputs = ["models*"], data = ["MODELS"] }
"""


@pytest.fixture
def signoff(tmp_path, monkeypatch, capsys):
    """Runs the tool in a checkout of three checks. Gives those that ran, and the table's rows."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("MODELS", "my data")
    files = {"Makefile": MAKEFILE, "tools/signoff.toml": CHECKS, "my data/a.tflite": "a"}
    files |= {"rtl.sh": "", "host.sh": "", "models.sh": 'test -f "$MODELS/a.tflite"'}
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]:
        subprocess.run([*git, *arguments], check=True, capture_output=True)

    def signoff(*arguments):
        Path("ran").write_text("")
        monkeypatch.setattr(sys, "argv", [str(TOOL), *arguments])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(TOOL), run_name="__main__")
        out, signoff.error = capsys.readouterr()
        signoff.status = ended.value.code
        rows = dict(re.findall(r"^(\w+) +((?:pass|fail|stale) .*?) *$", out + " ", re.M))
        return Path("ran").read_text().split(), {k: v for k, v in rows.items() if k.isalpha()}

    return signoff


def states(rows):
    return [row.split()[0] for row in rows.values()]


def test_only_what_a_change_has_outdated_runs_again(signoff):
    ran, rows = signoff()
    assert (ran, states(rows), signoff.status) == (["rtl", "host", "models"], ["pass"] * 3, 0)
    Path("host_notes").touch()
    assert (signoff()[0], signoff.status) == ([], 0)

    Path("host_new.py").touch()
    ran, rows = signoff("--status")
    assert (ran, states(rows), signoff.status) == ([], ["pass", "stale", "pass"], 1)
    assert rows["host"].endswith("host_new.py changed")
    assert signoff()[0] == ["host"]

    Path("rtl.sh").write_text("true")
    assert signoff()[0] == ["rtl", "host"]
    Path("my data/a.tflite").write_text("b")
    assert signoff()[0] == ["models"]
    Path("host_new.py").unlink()
    assert signoff()[0] == ["host"]
    Path("uv.lock").touch()
    assert signoff()[0] == ["rtl", "host", "models"]


def test_the_callers_options_do_not_make_a_check_pass(signoff, monkeypatch):
    Path("rtl.sh").write_text("false")
    Path("host.sh").write_text('test -n "$PYTEST_ADDOPTS"')
    monkeypatch.setenv("MAKEFLAGS", "i")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k nothing")
    assert states(signoff()[1]) == ["fail", "fail", "pass"]


def test_a_pass_says_how_many_tests_were_skipped(signoff):
    Path("rtl.sh").write_text("echo '=== 7 passed, 2 skipped in 1.0s ==='")
    rows = signoff()[1]
    assert rows["rtl"].endswith(" 2 skipped") and "skipped" not in rows["host"]


def test_a_check_depends_on_its_own_recipe_alone(signoff):
    signoff()
    Path("Makefile").write_text(MAKEFILE + "host: tool\ntool:\n\ttouch tool\n")
    assert signoff("--status")[1]["host"].endswith("its recipe changed")
    assert signoff()[0] == ["host"]
    assert (signoff()[0], signoff.status) == ([], 0)


def test_a_failure_stops_no_other_check_and_stands_until_it_is_asked_for(signoff):
    Path("rtl.sh").write_text("echo the cause; test -f mended")
    ran, rows = signoff()
    assert (states(rows), signoff.status) == (["fail", "pass", "pass"], 1)
    assert "the cause" in Path(rows["rtl"].split()[-1]).read_text()
    Path("mended").touch()
    assert (signoff()[0], signoff.status) == ([], 1)
    ran, rows = signoff("rtl")
    assert (ran, signoff.status) == (["rtl"], 0)


def test_an_interrupted_run_is_resumed(signoff, monkeypatch):
    run = subprocess.run

    def interrupted(command, **keys):
        if command == ["make", "host"]:
            raise KeyboardInterrupt
        return run(command, **keys)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", interrupted)
        assert (signoff()[0], signoff.status) == (["rtl"], 130)
    assert (signoff()[0], signoff.status) == (["host", "models"], 0)
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", interrupted)
        signoff("host")
    assert states(signoff("--status")[1]) == ["pass", "stale", "pass"]


def test_a_check_whose_inputs_change_while_it_runs_stays_stale(signoff):
    Path("host.sh").write_text("echo edit >> host.txt")
    assert states(signoff()[1]) == ["pass", "stale", "pass"]


def test_a_check_without_its_data_does_not_pass(signoff, monkeypatch):
    monkeypatch.delenv("MODELS")
    ran, rows = signoff()
    assert (ran, signoff.status) == (["rtl", "host"], 1)
    assert rows["models"].endswith("needs MODELS=DIR")


def test_a_wrong_name_is_refused_before_anything_runs(signoff, monkeypatch):
    assert (signoff("rtl", "hots")[0], signoff.status) == ([], 2)
    assert "hots is not a check" in signoff.error
    monkeypatch.setenv("MODELS", "nowhere")
    assert (signoff()[0], signoff.status) == ([], 2)
    assert "MODELS=nowhere is not a folder" in signoff.error


@pytest.mark.slow
def test_a_cluster_runs_the_checks(signoff):
    import distributed

    Path("rtl.sh").write_text("echo $ON_A_WORKER")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        env={"ON_A_WORKER": "yes, on a worker"},
    ) as cluster:
        ran, _ = signoff("--scheduler", cluster.scheduler_address)
    assert (sorted(ran), signoff.status) == (["host", "models", "rtl"], 0)
    assert "yes, on a worker" in Path("build/signoff/rtl.log").read_text()


def test_the_checks_are_all_of_the_makefiles_and_their_inputs_exist():
    table = tomllib.loads(TOOL.with_suffix(".toml").read_text())
    targets = set(re.search(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text(), re.M)[1].split())
    scripts = [path for path in (ROOT / "benchmarks").glob("*.py") if path.stem not in SHARED]
    targets |= {f"bench-{path.stem}" for path in scripts}
    unchecked = {"demo", "test-slow", "bench", "fpga", "docs", "clean", "signoff"}
    assert table["checks"].keys() == targets - unchecked
    groups, inputs = table["groups"], [keys["inputs"] for keys in table["checks"].values()]
    for paths in table["common"], *groups.values(), *inputs:
        for path in set(paths) - {".", *groups}:
            assert any(ROOT.glob(path.removeprefix(":!"))), path
    for script in scripts:
        imported = re.findall(r"^(?:from|import) (\w+)", script.read_text(), re.M)
        needed = {script, *(script.with_stem(name) for name in imported if name in SHARED)}
        listed = table["checks"][f"bench-{script.stem}"]["inputs"]
        assert needed <= {path for each in listed for path in ROOT.glob(each)}, script
