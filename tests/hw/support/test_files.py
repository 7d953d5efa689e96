import os

import pytest

import systolica as sy
from systolica_hw.support.files import check_writable, replacing


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old"
    path.write_bytes(b"old")
    return path


def test_checking_changes_nothing(old):
    check_writable(old)
    check_writable(old.with_name("new"))
    assert (list(old.parent.iterdir()), old.read_bytes()) == ([old], b"old")


def test_an_interrupted_write_leaves_only_the_old_file(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as file:
        file.write(b"ne")
        raise KeyboardInterrupt
    assert (list(old.parent.iterdir()), old.read_bytes()) == ([old], b"old")


def test_a_link_is_followed_and_permissions_are_kept(old):
    link = old.with_name("link")
    link.symlink_to(old)
    old.chmod(0o640)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), old.read_bytes(), old.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o640,
    )


def test_a_pipe_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(sy.InputError, match="not a regular file"), replacing(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()


def test_a_name_that_is_too_long_is_bad_input(tmp_path):
    with pytest.raises(sy.InputError, match="too long"):
        check_writable(tmp_path / ("n" * 300))
