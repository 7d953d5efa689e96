"""A CSV file as rows of tidy cells that know where they came from."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Self

from systolica_hw.spec.errors import InputError
from systolica_hw.support.names import printable

__all__ = ["MAX_BYTES", "Row", "read_rows"]

MAX_BYTES = 1 << 20

_DELIMITERS = ",;\t"
_QUOTED_CHARACTERS = 40

# "1.000" is left out, being one in some countries and a thousand in others.
_WHOLE = re.compile(r"\+?(\d{1,15}|[1-9]\d{0,2}(?:[, '’]\d{3}){1,4})(?:[.,]00?)?")  # noqa: RUF001
_SCIENTIFIC = re.compile(r"\d(?:\.(\d{1,30}))?[eE]\+?(\d\d?)")
_SEPARATED = re.compile(r"(?:[,;|，]-?\d[^,;|，]{0,20}){2}")  # noqa: RUF001
_SHAPE = re.compile(r"\d[x×]\d{1,15}[x×]\d", re.IGNORECASE)
_NUMBERS_IN_A_ROW = re.compile(r"(?:(?:^|[\s,;|\"])[\s,;|\"]{0,80}\d+\b){3}")
# A spreadsheet's errors, such as #REF!, must be refused and not skipped.
_COMMENT = re.compile(r"(?:^| )#(?!N/A|[A-Z/0]+[!?])")


@dataclass(frozen=True)
class Row:
    """Cells without padding or control characters. Columns count from 0, and in messages from 1."""

    path: Path
    line: int
    cells: tuple[str, ...]
    delimiter: str
    warnings: dict[str, str]
    """The whole file's, by their text without its place, so that each is given once."""

    def __getitem__(self, column: int) -> str:
        """A cell, which is empty beyond the row's end."""
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> list[int]:
        """The columns that hold anything."""
        return [column for column, cell in enumerate(self.cells) if cell]

    @property
    def numbers(self) -> list[int]:
        """The columns that hold a whole number."""
        return [column for column in self.filled if self.whole(column) is not None]

    def whole(self, column: int) -> int | None:
        """A cell's value, if it is a whole number such as `1024`, `1024.0` or `1,024`."""
        if match := _SCIENTIFIC.fullmatch(self[column]):
            # With fewer digits than the number has, a spreadsheet may have rounded it.
            value, complete = Decimal(match[0]), len(match[1] or "") >= int(match[2])
            return int(value) if complete and value == int(value) else None
        match = _WHOLE.fullmatch(self[column])
        # Semicolons separate cells where the comma is the decimal mark.
        if not match or (self.delimiter == ";" and "," in match[1]):
            return None
        return int(re.sub(r"\D", "", match[1]))

    def holds_a_row(self, column: int, *, prose: bool = False) -> bool:
        """Whether a cell has numbers as an unsplit row does. Prose may have dates and shapes."""
        forms = (_SEPARATED,) if prose else (_SEPARATED, _SHAPE, _NUMBERS_IN_A_ROW)
        return any(form.search(self[column]) for form in forms)

    @property
    def is_comment(self) -> bool:
        """Whether its first text starts with `#`."""
        return bool(_COMMENT.match(next(filter(None, self.cells), "")))

    def without_comment(self, start: int) -> Self:
        """The row up to the first `#` in or after a column."""
        for column, cell in enumerate(self.cells[start:], start):
            if match := _COMMENT.search(cell):
                return replace(self, cells=(*self.cells[:column], cell[: match.start()]))
        return self

    def quote(self, column: int) -> str:
        """A cell as a message shows it."""
        cell = self[column]
        return repr(cell if len(cell) <= _QUOTED_CHARACTERS else f"{cell[:_QUOTED_CHARACTERS]}…")

    def place(self, column: int) -> str:
        """The file, line and column, to start a message with."""
        return f"{self.path}, line {self.line}, column {column + 1}"

    def warn(self, column: int, problem: str) -> None:
        """Add a warning about a cell."""
        self.warnings.setdefault(problem, f"{self.place(column)}: {problem}")

    def error(self, column: int, problem: str) -> InputError:
        """The refusal of a cell."""
        return InputError(f"{self.place(column)}: {problem}")


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything, split at whichever delimiter sets the most numbers apart."""
    text = _read_text(path)
    readings = [list(_split(path, text, delimiter)) for delimiter in _DELIMITERS]
    best = max(readings, key=lambda rows: sum(len(r.numbers) for r, _ in rows if not r.is_comment))
    for row, broken in best:
        for column in filter(row.holds_a_row, broken):
            raise row.error(column, "a quotation mark opens here, and is not closed on this line")
    return [row for row, _ in best if row.filled]


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is too large: a layer list may have {MAX_BYTES >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8: save it as CSV UTF-8") from None


def _split(path: Path, text: str, delimiter: str) -> Iterator[tuple[Row, list[int]]]:
    """Each row, and its columns that span lines."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line, warnings = 1, dict[str, str]()
    try:
        for cells in reader:
            broken = [column for column, cell in enumerate(cells) if "\n" in cell]
            yield Row(path, line, tuple(map(printable, cells)), delimiter, warnings), broken
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from None
