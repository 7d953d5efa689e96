"""Users' files: checked before the work that fills them, and replaced only by complete ones."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..spec.errors import InputError

__all__ = ["as_path", "check_writable", "make_folder", "read_file", "replacing"]


def as_path(path: object) -> Path:
    """A user's path, if any file could have that name."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str):
        raise InputError(f"a path must be a str or a Path, not {type(name).__name__}")
    with suppress(UnicodeEncodeError):
        if b"\0" not in os.fsencode(name):
            return Path(name)
    raise InputError(f"{name!r} is not a path: it has a character that no file name can hold")


def read_file(path: Path) -> bytes:
    """All of a regular file. A pipe or a device might never end."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot read {path}: it is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def make_folder(path: Path) -> None:
    """Make a folder and its parents, unless it exists."""
    with _writing(path):
        if path.exists() and not path.is_dir():
            raise InputError(f"cannot write into {path}: it is not a folder")
        path.mkdir(parents=True, exist_ok=True)


def check_writable(path: Path) -> None:
    """Raise `InputError` unless `replacing` could write this file. Nothing is changed."""
    with _writing(path):
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        tempfile.TemporaryFile(dir=_target(path).parent).close()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` if the block ends without an exception.

    As with `open`, a symbolic link is followed and an existing file keeps its permissions.
    """
    check_writable(path)
    target = _target(path)
    partial = target.with_name(f".systolica-{uuid.uuid4().hex[:8]}.partial")
    with _writing(path):
        try:
            with partial.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
