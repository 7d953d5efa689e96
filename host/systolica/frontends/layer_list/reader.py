"""Rows as layers. Each is a header, a title or a layer, or else it is refused."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from systolica_hw.spec.errors import InputError

from ...compiler import Conv2d, Gemm
from .columns import GEMM, Columns, Field, is_header
from .rows import Row, read_rows

__all__ = ["MAX_LAYERS", "MAX_SIZE", "ListedLayer", "read_layer_list"]

MAX_LAYERS = 10_000
MAX_SIZE = 1_000_000_000

_DEPTHWISE_WORD = re.compile(r"(?<![a-z])dp(?![a-z])", re.IGNORECASE)
"""Unless it is `DP`, it has to be a word, or `endpoint` would be depthwise."""

_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?", re.IGNORECASE)
_RATIO = re.compile(r"\d+ ?: ?\d+")


@dataclass(frozen=True)
class ListedLayer:
    """One layer of a list."""

    name: str
    operator: Gemm | Conv2d
    warnings: tuple[str, ...] = ()


def read_layer_list(path: Path) -> list[ListedLayer]:
    """Read a list of GEMMs or convolutions. A later header starts a new section, of either form."""
    layers: list[ListedLayer] = []
    told: set[str] = set()
    sparse = False
    for row, columns in _layer_rows(read_rows(path)):
        if len(layers) == MAX_LAYERS:
            raise row.error(0, f"a list may have {MAX_LAYERS:,} layers")
        entry = _Entry(row, columns)
        name, operator = entry.layer()
        warnings = [each for each in (*columns.warnings, *entry.warnings) if each not in told]
        if not sparse and (places := entry.sparsity()):
            sparse = True
            warnings.append(f"{places[0]}: sparsity is ignored, and the layer runs dense")
        told.update(warnings)
        layers.append(ListedLayer(name, operator, tuple(warnings)))
    if not layers:
        raise InputError(f"{path} holds no layers")
    return layers


def _layer_rows(rows: list[Row]) -> Iterator[tuple[Row, Columns]]:
    """The rows that are neither headers nor titles, each with the columns that apply to it."""
    first_header = next((row.line for row in rows if is_header(row)), 0)
    columns: Columns | None = None
    unknown_header = None
    for row in rows:
        first = row.filled[0]
        if is_header(row):
            if columns:
                columns.check_successor(row)
            columns = Columns.from_header(row)
        elif len(row.filled) == 1 and not row.numbers:
            # Above the header, a title may well hold a date or a list of sizes.
            if row.holds_separators(first) if row.line < first_header else row.holds_a_row(first):
                raise row.error(
                    first,
                    f"{row.quote(first)} is a whole row in one cell: separate all the file's "
                    "cells by one of comma, semicolon and tab",
                )
        elif columns:
            yield row, columns
        elif row.line < first_header and not _resembles_a_layer(row):
            continue  # Above the header, a title may take several cells.
        elif not unknown_header and not any(cell[:1].isdigit() for cell in row.cells):
            unknown_header = row
        else:
            columns = Columns.from_header(unknown_header) if unknown_header else Columns.count(row)
            yield row, columns


def _resembles_a_layer(row: Row) -> bool:
    """Whether a row has a layer's sizes, or its cells with one size mistyped."""
    return len(row.numbers) >= len(GEMM) - (len(row.filled) > len(GEMM))


class _Entry:
    """One row that has to be a layer."""

    def __init__(self, row: Row, columns: Columns) -> None:
        self._row, self._columns = row, columns
        self.warnings: list[str] = []

    def layer(self) -> tuple[str, Gemm | Conv2d]:
        name = self._cell(Field.NAME) or f"line {self._row.line}"
        if _TOTAL.fullmatch(name):
            raise self._error(Field.NAME, f"is {name!r}: remove a row of sums, or rename the layer")
        sizes = list(map(self._size, self._columns.form))
        batch = self._size(Field.BATCH) if self._cell(Field.BATCH) else 1
        self._check_unheaded()
        if self._columns.form == GEMM:
            m, n, k = sizes
            return name, Gemm(batch * m, n, k)
        return name, self._conv(name, batch, *sizes)

    def sparsity(self) -> list[str]:
        """Where the row gives a sparsity, if it does."""
        row, named = self._row, self._columns.places.get(Field.SPARSITY)
        ratios = [column for column in self._unheaded() if _RATIO.fullmatch(row[column])]
        return [row.place(column) for column in row.filled if column in (named, *ratios)][:1]

    def _conv(self, name: str, batch: int, *sizes: int) -> Conv2d:
        height, width, filter_height, filter_width, channels, filters, stride = sizes
        down, below = self._steps(Field.FILTER_HEIGHT, height, filter_height, stride)
        across, right = self._steps(Field.FILTER_WIDTH, width, filter_width, stride)
        groups = channels if "DP" in name or _DEPTHWISE_WORD.search(name) else 1
        if (
            "dp" in name.lower()
            and not _DEPTHWISE_WORD.search(name)
            and not re.search("[a-z]DP", name)
        ):
            self.warnings.append(
                f"{self._row.place(self._columns.places[Field.NAME])}: {name} is taken to be "
                f"{'depthwise' if 'DP' in name else 'dense'}. `DP` in a name, or `dp` as a word, "
                "marks a depthwise layer."
            )
        if filters == groups > 1:
            self.warnings.append(
                f"{self._row.place(self._columns.places[Field.FILTERS])}: {name} is depthwise, so "
                f"each of its channels gets {filters:,} filters. Write 1 for one each."
            )
        if groups * filters > MAX_SIZE:
            raise self._error(Field.FILTERS, f"makes over {MAX_SIZE:,} filters for all channels")
        return Conv2d(
            batch,
            height,
            width,
            channels,
            groups * filters,
            kernel=(filter_height, filter_width),
            stride=(down, across),
            padding=((0, below), (0, right)),
            groups=groups,
        )

    def _steps(self, field: Field, size: int, window: int, stride: int) -> tuple[int, int]:
        """The stride along one axis, and how far the last window reaches beyond the input."""
        if window > size:
            raise self._error(field, f"is {window:,}, which exceeds the input's {size:,}")
        if window < size < stride:
            # The second window is all padding either way, and this keeps the padding small.
            stride = size
        return stride, (window - size) % stride

    def _size(self, field: Field) -> int:
        column = self._columns.places[field]
        value = self._row.whole(column)
        if value is None or not 1 <= value <= MAX_SIZE:
            given = self._row.quote(column) if self._row[column] else "missing"
            raise self._error(
                field, f"is {given}: it must be a whole number from 1 to {MAX_SIZE}, in digits"
            )
        if self._row.delimiter == "," and re.fullmatch(r"0\d\d", self._row[column]):
            raise self._error(field, f"is {self._row.quote(column)}: is a number split at a comma?")
        return value

    def _check_unheaded(self) -> None:
        """Refuse a number just after the sizes, where a stray comma would have pushed the last."""
        for column in self._unheaded():
            if column - 1 in self._columns.places.values() and column in self._row.numbers:
                raise self._row.error(
                    column,
                    f"{self._row.quote(column)} has no heading: remove the cell that is too many, "
                    f"or give the column one, such as {Field.BATCH}",
                )

    def _unheaded(self) -> list[int]:
        headed = {*self._columns.places.values(), *self._columns.ignored}
        return [column for column in self._row.filled if column not in headed]

    def _cell(self, field: Field) -> str:
        column = self._columns.places.get(field)
        return "" if column is None else self._row[column]

    def _error(self, field: Field, problem: str) -> InputError:
        return self._row.error(self._columns.places[field], f"{field} {problem}")
