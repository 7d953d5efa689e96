from pathlib import Path

import pytest

import systolica as sy
from systolica_hw.export import header, verilog


@pytest.fixture
def elaborated(monkeypatch):
    """Replaces the slow step with one line of Verilog, and lists the designs asked for."""
    names = []

    def generate_verilog(config, name, **options):
        names.append(name)
        return f"module {name};\nendmodule\n"

    monkeypatch.setattr(verilog, "generate_verilog", generate_verilog)
    return names


def test_it_writes_the_design_and_says_where(cli):
    ended = cli("generate", "-o", "[red]/rtl", "--config", "icebreaker", "--set", "rows=2")
    folder = Path("[red]/rtl")
    assert ended.status == 0
    assert {path.name for path in folder.iterdir()} == {
        *("systolica.v", "systolica.h", "config.toml"),
        *("systolica_datasheet.md", "sim", "systolica.core"),
    }
    assert "module systolica(" in (folder / "systolica.v").read_text()
    assert sy.load_config(folder / "config.toml") == sy.load_config("icebreaker").replace(rows=2)
    assert "2×4 int8" in ended.out
    assert "[red]/rtl/systolica.v" in ended.out


def test_a_name_renames_the_files_and_the_top(cli, elaborated):
    report = cli("generate", "-o", ".", "--name", "npu", "--json").json
    assert report["files"] == ["npu.v", "npu.h", "npu.toml"]
    assert report["support_files"] == ["npu_datasheet.md", "sim/npu_tb.v", "npu.core"]
    assert (report["top"], report["config_id"], elaborated) == ("npu", sy.Config().id, ["npu"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o out --name 2fast", "'2fast' cannot name a design"),
        ("-o out --set rows=65", "rows = '65' is not allowed"),
        ("-o out --config absent.toml", "absent.toml"),
        ("-o out --target xc7", "it must be portable, ecp5, ice40 or asic"),
        ("-o out --part pe", "it must be accelerator or array"),
        ("-o out --cells absent.py", "absent.py is not a file"),
        ("-o out --cells file", "file defines no function map_cell(cell)"),
        ("-o out --part array --name sums", "one of its ports is called that"),
        ("-o file", "file: it is not a folder"),
        ("-o file/below", "file/below: Not a directory"),
        ("-o taken", "config.toml: it is a folder"),
    ],
)
def test_bad_input_is_refused_before_the_slow_work(cli, elaborated, arguments, cause):
    Path("file").touch()
    Path("taken/config.toml").mkdir(parents=True)
    ended = cli("generate", *arguments.split())
    assert (ended.status, ended.out, elaborated) == (2, "", [])
    assert cause in ended.err
    assert not Path("out").exists()


def test_a_users_own_bench_and_core_are_kept_and_ours_are_replaced(cli, elaborated):
    assert cli("generate", "-o", ".").status == 0
    first = Path("sim/systolica_tb.v").read_text()
    Path("systolica.core").write_text("mine")
    ended = cli("generate", "-o", ".", "--set", "rows=2")
    assert Path("systolica.core").read_text() == "mine"
    assert Path("sim/systolica_tb.v").read_text() != first
    assert ended.err.count("was kept") == 1 and "systolica.core was kept" in ended.err


@pytest.mark.parametrize("order", [1, -1])
def test_a_design_and_a_model_never_replace_each_others_header(cli, elaborated, order):
    first, second = [("generate",), ("export", "4x4x4")][::order]
    assert cli(*first, "-o", ".", "--name", "npu").status == 0
    before = Path("npu.h").read_text()
    ended = cli(*second, "-o", ".", "--name", "npu")
    assert (ended.status, Path("npu.h").read_text()) == (2, before)
    assert "choose another name or folder" in ended.err


def test_no_file_is_replaced_unless_all_can_be(cli, elaborated, monkeypatch):
    def block_the_header(*_):
        Path("systolica.h").mkdir()
        return ""

    Path("systolica.v").write_text("old")
    monkeypatch.setattr(header, "generate_header", block_the_header)
    assert cli("generate", "-o", ".").status == 2
    assert Path("systolica.v").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"systolica.v", "systolica.h"}


def test_python_takes_a_preset_and_returns_the_paths(tmp_path, elaborated):
    design, _, config = sy.generate("icebreaker", str(tmp_path), name="tiny")
    assert design.read_text() == "module tiny;\nendmodule\n"
    assert sy.load_config(config) == sy.load_config("icebreaker")


def test_too_few_stages_for_the_primitives_give_a_warning(cli):
    ended = cli("generate", "-o", ".", "--part", "ARRAY", "--target", "ECP5", "--set", "rows=1")
    assert ended.status == 0
    assert "warning: the multipliers have too few stages" in ended.err
