"""The data that the page's script draws. It holds no text of the user's, such as a file name."""

import base64
import json
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.registers import Activity

from ..array import packed_frames
from ..causes import MEANINGS, Cause
from ..dataflows import dataflow
from ..metrics import Metrics

__all__ = ["payload"]

# With Plotly's 5 MB, these keep a page under 15 MB and a browser's arrays small.
_UNPACKED_BYTES = 48_000_000
_PACKED_BYTES = 6_000_000
_COMMANDS = 20_000


def payload(metrics: Metrics) -> dict[str, Any]:
    """The page's data. The series hold every `stride`-th cycle, which is all unless too many."""
    stride, series = _series(metrics)
    shown = _shown_commands(metrics)
    return {
        "cycles": metrics.cycles,
        "rows": metrics.config.rows,
        "cols": metrics.config.cols,
        "rowAxis": dataflow(metrics.config).row_axis,
        "stride": stride,
        "series": series,
        "commands": _packed(json.dumps(_commands(metrics, shown)).encode()),
        "commandsShown": len(shown),
        "engines": {engine.name.lower(): engine.value for engine in metrics.config.engines},
        "activities": {state.value: [state.name.lower(), state.doc] for state in Activity},
        "causes": [[cause.key, MEANINGS[cause]] for cause in Cause],
        "breakdown": metrics.breakdown,
        "runs": [asdict(run) for run in metrics.runs],
        "cores": [
            {"breakdown": core.breakdown, "peMacs": core.pe_macs.tolist()} for core in metrics.cores
        ],
        "roofline": asdict(metrics.roofline),
    }


def _series(metrics: Metrics) -> tuple[int, dict[str, str]]:
    """The device's series by their names, and each core's as in `2/cause`."""
    config = metrics.config
    arrays: dict[str, NDArray[Any]] = {"active": metrics.series.active.astype("<u2")}
    for core in metrics.cores:
        arrays[f"{core.number}/cause"] = core.cause
        arrays |= {f"{core.number}/{e.name.lower()}": each for e, each in core.activity.items()}
    frame_bytes = config.cores * config.rows * ceil_div(config.cols, 8)
    cycle_bytes = frame_bytes + sum(array.itemsize for array in arrays.values())
    # An odd stride does not keep step with tiles, whose lengths are mostly powers of two.
    stride = ceil_div(metrics.cycles * cycle_bytes, _UNPACKED_BYTES) | 1
    while True:
        packed = {name: _packed(array[::stride].tobytes()) for name, array in arrays.items()}
        for number, probes in enumerate(metrics.probes.cores):
            frames = packed_frames(probes, config, metrics.timeline.edges[::stride])
            packed[f"{number}/frames"] = _packed(frames.tobytes())
        size = sum(map(len, packed.values()))
        if size <= _PACKED_BYTES:
            return stride, packed
        stride = stride * ceil_div(size, _PACKED_BYTES) | 1


def _shown_commands(metrics: Metrics) -> NDArray[np.intp]:
    """All the commands, or else the longest."""
    commands = metrics.commands
    return np.sort(np.argsort(commands.oldest - commands.finish, kind="stable")[:_COMMANDS])


def _commands(metrics: Metrics, shown: NDArray[np.intp]) -> list[dict[str, Any]]:
    commands = metrics.commands
    critical = {step.command for step in metrics.critical_path.steps}
    columns = "core", "engine", "dispatch", "start", "oldest", "finish", "finished"
    return [
        {
            "number": index,
            "text": commands.text(index),
            "critical": index in critical,
            **{name: getattr(commands, name)[index].item() for name in columns},
        }
        for index in shown.tolist()
    ]


def _packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()
