"""Which column holds what: by the headings, or else by SCALE-Sim's order."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from .rows import Row

__all__ = ["CONV", "GEMM", "Columns", "Field", "is_header"]


class Field(StrEnum):
    """What a column can hold, under SCALE-Sim's heading for it."""

    NAME = "Layer name"
    M = "M"
    N = "N"
    K = "K"
    HEIGHT = "IFMAP Height"
    WIDTH = "IFMAP Width"
    FILTER_HEIGHT = "Filter Height"
    FILTER_WIDTH = "Filter Width"
    CHANNELS = "Channels"
    FILTERS = "Num Filter"
    STRIDE = "Strides"
    BATCH = "Batch Size"
    SPARSITY = "Sparsity"


Form = tuple[Field, ...]
"""The sizes that a kind of layer needs, in the order in which they follow its name."""

GEMM: Form = (Field.M, Field.N, Field.K)
CONV: Form = (
    Field.HEIGHT,
    Field.WIDTH,
    Field.FILTER_HEIGHT,
    Field.FILTER_WIDTH,
    Field.CHANNELS,
    Field.FILTERS,
    Field.STRIDE,
)

_SPELLINGS = {
    Field.NAME: "layer|name|layername",
    Field.M: "m",
    Field.N: "n",
    Field.K: "k",
    Field.HEIGHT: "(ifmap|input)?height|(ifmap|input)h",
    Field.WIDTH: "(ifmap|input)?width|(ifmap|input)w",
    Field.FILTER_HEIGHT: "(filter|kernel)h(eight)?",
    Field.FILTER_WIDTH: "(filter|kernel)w(idth)?",
    Field.CHANNELS: "(num|in|input)?channels?",
    Field.FILTERS: "(num|numberof)?filters?|out(put)?channels",
    Field.STRIDE: "strides?",
    Field.BATCH: "batch(size)?",
    Field.SPARSITY: "sparsity(ratio)?",
}
"""Headings, in lower case and without spaces or punctuation."""

_RESHAPING = re.compile("pad|dilat|group|stride|batch|spars", re.IGNORECASE)
"""Among the headings that are ignored, those whose author expects them to change the layer."""

_EXPECTED = " or ".join(repr(", ".join((Field.NAME, *form))) for form in (GEMM, CONV))


def is_header(row: Row) -> bool:
    """Whether a row names at least two columns, and gives no sizes.

    A title such as `Name,ResNet,Batch size,1` has a number for each size that it names.
    """
    named, numbers = set(_headings(row).values()), len(row.numbers)
    return len(named) > 1 and numbers < min(len(GEMM), len(named & {*GEMM, *CONV}) or 1)


@dataclass(frozen=True)
class Columns:
    """How to read the rows below a header."""

    form: Form
    places: Mapping[Field, int]
    ignored: frozenset[int] = frozenset()
    """The columns that have some other heading."""
    warnings: tuple[str, ...] = ()
    name_heading: str = ""
    """What the header has above the names."""

    def check_successor(self, header: Row) -> None:
        """Refuse as the next header what may be a layer with symbols for sizes: `attn,N,M,K`."""
        column, headings = self.places.get(Field.NAME), _headings(header)
        if self.form != GEMM or column is None or not set(headings.values()) & set(GEMM):
            return
        if header[column] not in ("", self.name_heading) and column not in headings:
            raise header.error(
                column,
                f"{header.quote(column)} has letters for sizes: give numbers or, if this row is a "
                f"header, write {Field.NAME} here",
            )

    @classmethod
    def from_header(cls, header: Row) -> Self:
        """Unknown headings stand in for missing ones if all the others are in SCALE-Sim's order."""
        places: dict[Field, int] = {}
        for column, field in _headings(header).items():
            if (first := places.setdefault(field, column)) != column:
                raise header.error(column, f"column {first + 1} already gives {field}")
        form = max(GEMM, CONV, key=lambda form: len(places.keys() & form))
        if not places.keys() & form and len(header.filled) > len(CONV):
            form = CONV

        warnings = []
        usual = {field: column for column, field in enumerate((Field.NAME, *form))}
        in_order = all(
            column == usual[field] if field in usual else column >= len(usual)
            for field, column in places.items()
        )
        for field in form:
            if field not in places:
                column = usual[field]
                if not in_order or not header[column]:
                    raise header.error(column, f"no column is headed {field}: use {_EXPECTED}")
                warnings.append(
                    f"{header.place(column)}: {header.quote(column)} is taken for {field}, "
                    "which SCALE-Sim has there"
                )
        if in_order:
            places |= usual

        places = {f: c for f, c in places.items() if f in form or f not in GEMM + CONV}
        ignored = [column for column in header.filled if column not in places.values()]
        warnings += [
            f"{header.place(column)}: the column {header.quote(column)} is ignored"
            for column in ignored
            if _RESHAPING.search(header[column])
        ]
        name_heading = header[places[Field.NAME]] if Field.NAME in places else ""
        return cls(form, places, frozenset(ignored), tuple(warnings), name_heading)

    @classmethod
    def count(cls, row: Row) -> Self:
        """The columns of a list without a header, by the count of sizes in its first row."""
        sizes = max([len(GEMM), *row.numbers])
        for form, extra in (GEMM, ()), (CONV, ()), (CONV, (Field.BATCH,)):
            if sizes == len(form + extra):
                return cls(form, {f: c for c, f in enumerate((Field.NAME, *form, *extra))})
        raise row.error(sizes, f"there is no header to say what these are: add {_EXPECTED}")


def _headings(row: Row) -> dict[int, Field]:
    keys = {column: re.sub(r"[\W_]", "", row[column]).casefold() for column in row.filled}
    return {
        column: field
        for column, key in keys.items()
        for field, spellings in _SPELLINGS.items()
        if re.fullmatch(spellings, key)
    }
