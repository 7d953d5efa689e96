import sys
from importlib import import_module

import pytest


@pytest.fixture
def package(tmp_path, monkeypatch):
    files = {
        "__init__": "from systolica_hw.support.lazy import forwarding\n"
        "__getattr__, __dir__ = forwarding(__name__)",
        "exports": "from .part import VALUE\n__all__ = ['VALUE']",
        "part": "VALUE = 7",
    }
    (tmp_path / "lazy_package").mkdir()
    for name, text in files.items():
        (tmp_path / "lazy_package" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("lazy_package")
    for name in [name for name in sys.modules if name.startswith("lazy_package")]:
        del sys.modules[name]


def test_a_name_is_imported_when_it_is_used(package):
    assert not hasattr(package, "__wrapped__") and "lazy_package.part" not in sys.modules
    assert (package.VALUE, package.__all__, dir(package)) == (7, ["VALUE"], ["VALUE"])
    assert not hasattr(package, "OTHER")


def test_a_module_is_found_before_any_name_has_been_used(package):
    assert package.part.VALUE == 7
