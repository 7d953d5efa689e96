"""An account of every PE-cycle: one useful MAC, or else one kind of loss."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config

from .causes import MEANINGS, Cause
from .dataflows import dataflow
from .wavefronts import Wavefronts

__all__ = [
    "KEYS",
    "LOSS_MEANINGS",
    "WITHIN_TILES",
    "count_pe_cycles",
    "label",
    "largest_loss",
    "meaning",
    "ranked",
]

LOSS_MEANINGS = {
    "depthwise": "A depthwise product uses only its taps' rows, or only each tile's diagonal.",
    "empty_rows": "A tile does not reach every row, as {row_axis} is short or leaves a remainder.",
    "empty_columns": "A tile does not reach every column, as N is short or leaves a remainder.",
    "fill_and_drain": "PEs wait for a run's first vector to reach them, or its last has left them.",
    "cut_off": "The trace holds only a part of these vectors' crossing.",
}
"""The losses that are no `Cause`. A bubble loses every PE, under the key of its cause."""

WITHIN_TILES = ("depthwise", "empty_rows", "empty_columns")
"""The losses in cycles that a vector enters in."""

_BUSY = (Cause.COMPUTING, Cause.FILL, Cause.DRAIN)
KEYS = ("useful", *LOSS_MEANINGS, *(cause.key for cause in Cause if cause not in _BUSY))

_PLACE = {key: place for place, key in enumerate(KEYS)}
_BUBBLES = np.array([_PLACE["fill_and_drain" if c in _BUSY else c.key] for c in Cause], np.uint8)


def count_pe_cycles(
    config: Config,
    wavefronts: Wavefronts,
    causes: NDArray[np.uint8],
    layer: NDArray[np.intp],
    layers: int,
) -> NDArray[np.int64]:
    """One core's PE-cycles, by layer and by place in `KEYS`. `layer` has one for each cycle."""
    lost = config.rows * config.cols - wavefronts.macs
    kinds = _BUBBLES[causes]
    kinds[wavefronts.entering] = _PLACE["empty_rows"]
    kinds[wavefronts.entering & wavefronts.diagonal] = _PLACE["depthwise"]
    kinds[wavefronts.cut_off] = _PLACE["cut_off"]
    # An empty row counts whole, so the columns lose only what lies in the rows that are used.
    in_columns = wavefronts.rows * config.cols - wavefronts.macs
    in_columns[kinds != _PLACE["empty_rows"]] = 0

    table = np.bincount(layer * len(KEYS) + kinds, lost - in_columns, layers * len(KEYS))
    table = table.reshape(layers, len(KEYS))
    table[:, _PLACE["empty_columns"]] = np.bincount(layer, in_columns, layers)
    table[:, _PLACE["useful"]] = np.bincount(layer, wavefronts.macs, layers)
    return table.astype(np.int64)


def ranked(pe_cycles: Mapping[str, int]) -> dict[str, int]:
    """The useful MACs, and then the losses that occur, the largest first."""
    losses = sorted(filter(pe_cycles.get, KEYS[1:]), key=lambda key: -pe_cycles[key])
    return {key: pe_cycles[key] for key in ("useful", *losses)}


def largest_loss(pe_cycles: Mapping[str, int]) -> str | None:
    """Its key, unless nothing is lost."""
    return next((key for key in ranked(pe_cycles) if key != "useful"), None)


def label(key: str, config: Config) -> str:
    """What reports call one of `KEYS`."""
    return {
        "useful": "useful MACs",
        "depthwise": "depthwise tiles",
        "empty_rows": f"empty rows (short {dataflow(config).row_axis})",
        "empty_columns": "empty columns (ragged N)",
    }.get(key, key.replace("_", " "))


def meaning(key: str, config: Config) -> str:
    """A sentence that explains one of `KEYS`."""
    if key in LOSS_MEANINGS:
        return LOSS_MEANINGS[key].format(row_axis=dataflow(config).row_axis)
    if key == "useful":
        return "A PE does a MAC that a product asks for."
    return MEANINGS[Cause[key.upper()]]
