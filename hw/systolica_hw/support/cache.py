"""The user's cache: directories that are built once, named for everything that went into them.

An entry appears by one rename, so it is whole or absent, whatever interrupts its build. Any whole
entry may be deleted while nothing is running.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

import platformdirs

from ..spec.errors import ToolError

__all__ = ["cache_root", "cached", "digest", "digest_tree"]


def cache_root() -> Path:
    """`SYSTOLICA_CACHE`, or else the platform's place for a user's caches."""
    chosen = os.environ.get("SYSTOLICA_CACHE") or platformdirs.user_cache_dir("systolica")
    return Path(chosen).expanduser().absolute()


def digest(*parts: object) -> str:
    """A name that changes with any part. Parts are bytes, or have a stable `repr`."""
    hashed = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        hashed.update(hashlib.sha256(data).digest())
    return hashed.hexdigest()[:24]


def digest_tree(directory: Path) -> str:
    """A name for the files below a directory, wherever it lies. Bytecode does not count."""
    files = {}
    for folder, folders, names in os.walk(directory):
        folders[:] = [name for name in folders if name != "__pycache__"]
        place = Path(folder).relative_to(directory).parts
        for name in names:
            if (path := Path(folder, name)).is_file():
                files["/".join((*place, name))] = digest(path.read_bytes())
    return digest(sorted(files.items()))


def cached(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """Return an entry's directory, after calling `build` on an empty one if there was none.

    Of the threads and processes that want a missing entry, one builds it and the others wait.
    """
    entry = cache_root() / kind / key
    try:
        if not entry.is_dir():
            _fill(entry, build)
    except OSError as error:
        raise ToolError(
            f"cannot build {entry}: {error}. SYSTOLICA_CACHE chooses another place for the cache."
        ) from error
    return entry


def _fill(entry: Path, build: Callable[[Path], object]) -> None:
    from filelock import FileLock

    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_name(f"{entry.name}.lock")):
        if entry.is_dir():
            return
        for abandoned in entry.parent.glob(f"{entry.name}.partial-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        # Each attempt has its own name, because a killed builder's children may still be writing.
        partial = entry.with_name(f"{entry.name}.partial-{uuid.uuid4().hex[:8]}")
        partial.mkdir()
        try:
            build(partial)
            partial.rename(entry)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
