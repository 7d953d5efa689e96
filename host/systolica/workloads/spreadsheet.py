"""Figures as a CSV file."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from systolica_hw.support.files import replacing

from .report import Estimate, Report

__all__ = ["save_csv", "save_rows"]

_FORMULA_MARKS = tuple("=+-@\t\r")


def save_csv(path: Path, figures: Report | Estimate) -> None:
    """Write a row for each layer, with the keys of its JSON, as `save_rows` does."""
    whole = figures.as_dict()
    layers = [{**layer, "predicted": whole["predicted"]} for layer in whole["layers"]]
    keys = [key for key in layers[0] if key not in ("mismatch", "predicted")]
    keys.insert(keys.index("seconds"), "predicted")
    save_rows(path, keys, layers)


def save_rows(path: Path, keys: Sequence[str], records: Sequence[Mapping[str, object]]) -> None:
    """Write a column for each key and a row for each record, whole or not at all.

    Text is quoted, and gets an apostrophe where a spreadsheet would take it for a formula.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(keys)
    rows = ([_cell(record[key]) for key in keys] for record in records)
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode(errors="replace"))


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_MARKS) else value
