"""Saving a command's files without losing its inputs, or its figures should a file fail."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from systolica_hw.spec.errors import InputError
from systolica_hw.support.files import check_writable

__all__ = ["Saving", "check_outputs"]


def check_outputs(outputs: Iterable[Path | None], inputs: Mapping[Path | None, str]) -> None:
    """Raise unless each can be written, and is no other file. `inputs` says what those are."""
    taken = {os.path.realpath(path): role for path, role in inputs.items() if path}
    for output in filter(None, outputs):
        check_writable(output)
        if role := taken.get(real := os.path.realpath(output)):
            raise InputError(f"cannot write {output}: it is {role}")
        taken[real] = "another output too"


class Saving:
    """Holds back the errors of files that cannot be written, until the figures are printed."""

    def __init__(self) -> None:
        self._failures: list[str] = []

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A block that writes a file. It ends early if that fails."""
        try:
            yield
        except InputError as error:
            self._failures.append(str(error))

    def check(self) -> None:
        """Raise if any has failed."""
        if self._failures:
            raise InputError("\n".join(self._failures))
