"""Files written for the user, which are whole or else as they were."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from systolica_hw.spec.errors import InputError

__all__ = ["Output"]


class Output:
    """A file to write later, whatever the working directory is by then. Links are followed.

    A failure to write is an `InputError` that names the file.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name = os.fspath(path)
        self.path = Path(os.path.realpath(path))

    def check(self) -> None:
        """Raise now if the file could not be written, and leave nothing behind."""
        with self._reporting():
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"cannot write {self._name}: it is not a regular file")
            if self.path.exists() and not os.access(self.path, os.W_OK):
                raise InputError(f"cannot write {self._name}: it is read-only")
            trial = self.scratch_path()
            trial.touch()
            trial.unlink()

    def scratch_path(self) -> Path:
        """A new hidden name beside the file, from which a rename is atomic."""
        return self.path.with_name(f".systolica-{uuid.uuid4().hex[:8]}.partial")

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Give a path to write, which becomes the file if the block ends without an error."""
        self.check()
        partial = self.scratch_path()
        with self._reporting():
            try:
                yield partial
                partial.replace(self.path)
            finally:
                partial.unlink(missing_ok=True)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write {self._name}: {error.strerror}") from error
