import subprocess
import sys

import pytest

import systolica as sy


def test_importing_the_package_needs_neither_numpy_nor_pydantic():
    code = "import sys, systolica; sys.exit(bool({'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_public_name_resolves():
    assert {"ops"}.union(*sy._MODULES.values()) == set(sy.__all__)
    assert all(getattr(sy, name) for name in dir(sy))


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Devise"):
        _ = sy.Devise


def test_every_error_derives_from_one_root():
    errors = [getattr(sy, name) for name in sy.__all__ if name.endswith("Error")]
    assert all(issubclass(error, sy.Error) for error in errors)
