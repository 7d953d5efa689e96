"""Which column holds what: by the headings, or else by SCALE-Sim's order."""

import re
from functools import lru_cache

from .rows import Row

__all__ = ["CONV", "GEMM", "NAME", "columns_by_count", "columns_by_heading", "named_fields"]

NAME = "Layer name"

# Each table has fields, and their headings in lower case without spaces or punctuation. GEMM and
# CONV are the two forms of a layer: the sizes that it needs, in SCALE-Sim's order.
GEMM = {"M": "m", "N": "n", "K": "k"}
CONV = {
    "IFMAP Height": "(ifmap|input)?height|(ifmap|input)h",
    "IFMAP Width": "(ifmap|input)?width|(ifmap|input)w",
    "Filter Height": "(filter|kernel)h(eight)?",
    "Filter Width": "(filter|kernel)w(idth)?",
    "Channels": "(num|in|input)?channels?",
    "Num Filter": "(num|numberof)?filters?|out(put)?channels",
    "Strides": "strides?(h|height|y)?",
}
_OPTIONAL = {
    NAME: "layer|name|layername",
    "Batch Size": "batch(size)?",
    "Count": "(layer|repeat)?count|(n|num)?(repeats?|repetitions)",
    "Heads": "(n|num|numberof)?heads",
    "Sparsity": "sparsity(ratio)?",
}
_CONV_OPTIONAL = {
    "Strides Width": "strides?(w|width|x)",
    "Padding": "pad(s|ding)?",
    "Padding Height": "pad(ding)?(h|height|y)",
    "Padding Width": "pad(ding)?(w|width|x)",
    "Dilation": "dilations?(rate)?",
    "Dilation Height": "dilation(h|height|y)",
    "Dilation Width": "dilation(w|width|x)",
    "Groups": "(n|num)?groups?",
    "Depthwise": "(is)?(depthwise|dw)",
}
_FIELDS = GEMM | CONV | _OPTIONAL | _CONV_OPTIONAL
_EXPECTED = " or ".join(repr(", ".join((NAME, *form))) for form in (GEMM, CONV))


def named_fields(row: Row) -> list[str | None]:
    """The field that each cell names, if any."""
    return [_field(cell) for cell in row.cells]


def columns_by_heading(header: Row) -> dict[str, int]:
    """Each field's column. A size without one is taken by position, if the rest are in order."""
    named = named_fields(header) + [None] * len(CONV)
    form = max(GEMM, CONV, key=lambda form: len(form.keys() & named))
    if not form.keys() & named and len(header.filled) > len(CONV):
        form = CONV
    usual = list(enumerate((NAME, *form)))
    in_order = all(named[column] == field or field not in named for column, field in usual)
    for column, field in usual:
        if field in named:
            continue
        if in_order and named[column] in (None, *form, f"{field} Width"):
            named[column] = field
        if field != NAME:
            if field not in named or not header[column]:
                raise header.error(column, f"no column is headed {field}: use {_EXPECTED}")
            header.warn(column, f"{header.quote(column)} is taken for {field}, as in SCALE-Sim")
    known = [*form, *_OPTIONAL, *(_CONV_OPTIONAL if form is CONV else ())]
    columns = {field: named.index(field) for field in known if field in named}
    for column, again in enumerate(named):
        if again in columns and columns[again] != column:
            raise header.error(column, f"column {columns[again] + 1} already gives {again}")
    return columns


def columns_by_count(row: Row) -> dict[str, int]:
    """Each field's column in a list without a header, by the count of sizes in its first row."""
    sizes = max([len(GEMM), *row.numbers])
    for fields in GEMM, CONV, (*CONV, "Batch Size"):
        if sizes == len(fields):
            return {field: column for column, field in enumerate((NAME, *fields))}
    raise row.error(sizes, f"there is no header to say what these are: add {_EXPECTED}")


@lru_cache(maxsize=1024)
def _field(heading: str) -> str | None:
    key = re.sub(r"[\W_]", "", heading).casefold()
    return next((field for field in _FIELDS if re.fullmatch(_FIELDS[field], key)), None)
