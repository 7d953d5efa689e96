"""A workload's cost in the terminal, whether it was measured or predicted."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from systolica_hw.spec.units import duration

from .output import console, format_bytes

if TYPE_CHECKING:
    from rich.text import Text

    from ..workloads import Cost, LayerCost, Rate, Workload

__all__ = [
    "describe_cost",
    "describe_host",
    "describe_rate",
    "describe_workload",
    "print_layers",
]

_HEADINGS = ("#", "Layer", "Shape", "Cycles", "Time", "Util.", "× limit", "Read", "Written")
_LEFT_ALIGNED = ("Layer", "Shape")
_NAME_CELLS = 40


def describe_workload(workload: "Workload", total: "Cost") -> str:
    """Its name and its size."""
    count = len(workload.layers)
    layers = f"{count:,} {'layers' if count > 1 else 'layer'}, " if workload.listed else ""
    return f"{workload.name} ({layers}{total.macs:,} MACs)"


def describe_host(workload: "Workload") -> dict[str, str]:
    """The field for what the host did at a model's edges, which no cycle counts."""
    if layer := workload.transformer:
        if layer.prompt is None:
            return {"Weights": "random, as are the tokens"}
        decoder = layer.source.architecture.decoder
        rest = "patched the commands for each token" if decoder else "averaged the hidden states"
        return {"On the host": f"tokenised the prompt, {rest}"}
    if not (model := workload.model):
        return {}
    work = [f"decoded and resized {path}" for path in model.pictures]
    work += (f"{verb} {tensor.name}" for verb, tensor in model.conversions)
    return {"On the host": ", ".join(work)} if work else {}


def describe_cost(workload: "Workload", total: "Cost", bandwidth: float | None) -> dict[str, str]:
    """The fields for cycles, time, utilization, traffic and energy."""
    fields = {"Cycles": "not counted by this backend"}
    if total.cycles is not None:
        fields = {"Cycles": f"{total.cycles:,}"}
        if total.limit:
            limits = "array, bus and bandwidth" if bandwidth else "array and bus"
            fields["Cycles"] += (
                f" ({total.cycles / total.limit:.2f} × the {total.limit:,} that {limits} allow)"
            )
        if total.seconds is not None:
            fields["Time"] = duration(total.seconds)
        if rate := total.inferences_per_second:
            kind = "inferences" if workload.model or workload.listed else "runs"
            fields["Time"] += f" ({rate:{',.0f' if rate >= 1000 else '.4g'}} {kind} a second)"
        fields["Utilization"] = f"{total.utilization:.1%}"
    if total.bottleneck:
        fields["Bottleneck"] = total.bottleneck
    read, written = format_bytes(total.bytes_read), format_bytes(total.bytes_written)
    fields["Traffic"] = f"{read} read, {written} written"
    return fields | ({"Energy": f"about {total.energy}"} if total.energy else {})


def describe_rate(rate: "Rate | None") -> dict[str, str]:
    """The fields for a model's repeated inferences."""
    if not rate:
        return {}
    each = "" if rate.cycles is None else f", {rate.cycles:,.0f} cycles each"
    trips = f", computed with 1 ms for each of {rate.round_trips or 0:.3g} round trips"
    rates = {
        "  on the device": (rate.device_per_second, ""),
        "  with the line": (rate.line_per_second, trips),
        "  as measured": (rate.measured_per_second, ", by this computer's clock"),
    }
    return {
        "Repeated": f"{rate.inferences:,} inference{'s' if rate.inferences > 1 else ''}{each}"
    } | {
        label: f"{value:{',.0f' if value >= 100 else '.3g'}} inferences a second{note}"
        for label, (value, note) in rates.items()
        if value
    }


def print_layers(
    layers: Sequence["LayerCost"], total: "Cost", *, title: str = "", wrong: Collection[int] = ()
) -> None:
    """Print a line for each layer, and one for the total. `wrong` holds numbers of layers.

    No figure is ever cut short: a terminal that is too narrow loses the shapes, and then wraps.
    """
    from rich.cells import cell_len
    from rich.text import Text

    rows = [
        list(_HEADINGS),
        *([str(each.number), each.name, each.shape, *_figures(each)] for each in layers),
        ["", "Total", "", *_figures(total)],
    ]
    out = console()
    widths = {
        name: max(cell_len(row[column]) for row in rows) for column, name in enumerate(rows[0])
    }
    widths["Layer"] = min(widths["Layer"], _NAME_CELLS)
    if total.seconds is None:
        del widths["Time"]
    if out.is_terminal and sum(widths.values()) + 2 * (len(widths) - 1) > out.width:
        del widths["Shape"]

    lines = [_line(dict(zip(_HEADINGS, row, strict=True)), widths) for row in rows]
    for line in lines[0], lines[-1]:
        line.stylize("bold")
    for layer, line in zip(layers, lines[1:], strict=False):
        if layer.number in wrong:
            line.append("  wrong", "bold red")
    if title:
        out.print(Text(title, "italic"))
    out.print(Text("\n").join(lines), end="\n\n")


def _figures(cost: "Cost") -> list[str]:
    traffic = [format_bytes(cost.bytes_read), format_bytes(cost.bytes_written)]
    if cost.cycles is None:
        return ["-", "-", "-", "-", *traffic]
    distance = f"{cost.cycles / cost.limit:.2f}" if cost.limit else "-"
    return [
        f"{cost.cycles:,}",
        duration(cost.seconds or None),
        f"{cost.utilization:.1%}",
        distance,
        *traffic,
    ]


def _line(cells: dict[str, str], widths: dict[str, int]) -> "Text":
    from rich.text import Text

    texts = {name: Text(cells[name], overflow="ellipsis") for name in widths}
    for name, text in texts.items():
        text.align("left" if name in _LEFT_ALIGNED else "right", widths[name])
    return Text("  ").join(texts.values())
