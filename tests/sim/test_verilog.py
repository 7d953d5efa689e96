import shutil
from pathlib import Path

import pytest

import systolica_hw
from systolica_hw.spec.config import Config
from systolica_sim.errors import ToolError
from systolica_sim.verilog import cached_verilog


@pytest.fixture
def write_generator(tmp_path, monkeypatch, empty_cache):
    """Replaces the hardware package with one whose generator returns a given expression."""
    package = tmp_path / "source" / "systolica_hw"
    shutil.copytree(Path(systolica_hw.__file__).with_name("spec"), package / "spec")
    (package / "export").mkdir()
    (package / "__init__.py").touch()
    monkeypatch.setattr(systolica_hw, "__file__", str(package / "__init__.py"))
    monkeypatch.syspath_prepend(package.parent)

    def write_generator(expression):
        source = f"import uuid\ndef generate_verilog(config, asic): return {expression}\n"
        (package / "export" / "verilog.py").write_text(source)

    return write_generator


def test_the_same_configuration_hits(write_generator):
    write_generator("str(uuid.uuid4())")
    assert cached_verilog(Config(rows=3)).read_text() == cached_verilog(Config(rows=3)).read_text()


def test_a_changed_parameter_misses(write_generator):
    write_generator("str(config.rows)")
    assert [cached_verilog(Config(rows=rows)).read_text() for rows in (3, 4)] == ["3", "4"]


def test_a_changed_generator_misses(write_generator):
    for text in "old", "newer":
        write_generator(repr(text))
        assert cached_verilog(Config()).read_text() == text


def test_a_failing_generator_shows_its_traceback(write_generator):
    write_generator("1 / 0")
    with pytest.raises(ToolError, match="ZeroDivisionError"):
        cached_verilog(Config())


def test_verilog_from_a_source_that_changed_meanwhile_is_not_kept(write_generator, empty_cache):
    write_generator("str(open(__file__, 'a').write('# edited'))")
    with pytest.raises(ToolError, match="changed while it was running"):
        cached_verilog(Config())
    assert not list(empty_cache.rglob("*.v"))
