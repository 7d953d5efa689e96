"""The figures of each layer as a CSV file."""

import csv
import io
from pathlib import Path

from systolica_sim.files import replacing

from .report import Estimate, Report

__all__ = ["save_csv"]

_FORMULA_MARKS = tuple("=+-@\t\r")


def save_csv(path: Path, figures: Report | Estimate) -> None:
    """Write a row for each layer, with the keys of its JSON, whole or not at all.

    Text is quoted, and gets an apostrophe where a spreadsheet would take it for a formula.
    """
    whole = figures.as_dict()
    layers = [{**layer, "predicted": whole["predicted"]} for layer in whole["layers"]]
    keys = [key for key in layers[0] if key != "mismatch"]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(keys)
    rows = ([_cell(layer[key]) for key in keys] for layer in layers)
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode(errors="replace"))


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_MARKS) else value
