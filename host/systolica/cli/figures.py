"""A workload's cost in the terminal, whether it was measured or predicted."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from .output import console, format_bytes

if TYPE_CHECKING:
    from ..workloads import Cost, LayerCost, Workload

__all__ = [
    "describe_cost",
    "describe_host",
    "describe_workload",
    "print_layers",
]

_HEADINGS = ("#", "Layer", "Shape", "Cycles", "Util.", "× limit", "Read", "Written")
_LEFT_ALIGNED = ("Layer", "Shape")
_NAME_CELLS = 40


def describe_workload(workload: "Workload", total: "Cost") -> str:
    """Its name and its size."""
    count = len(workload.layers)
    layers = f"{count:,} {'layers' if count > 1 else 'layer'}, " if workload.listed else ""
    return f"{workload.name} ({layers}{total.macs:,} MACs)"


def describe_host(workload: "Workload") -> dict[str, str]:
    """The field for what the host did at a model's edges, which no cycle counts."""
    if not (model := workload.model):
        return {}
    work = [f"decoded and resized {path}" for path in model.pictures]
    work += (f"{verb} {tensor.name}" for verb, tensor in model.conversions)
    return {"On the host": ", ".join(work)} if work else {}


def describe_cost(total: "Cost") -> dict[str, str]:
    """The fields for cycles, utilization and traffic."""
    fields = {"Cycles": "not counted by this backend"}
    if total.cycles is not None:
        fields = {"Cycles": f"{total.cycles:,}", "Utilization": f"{total.utilization:.1%}"}
        if total.limit:
            fields["Cycles"] += (
                f" ({total.cycles / total.limit:.2f} × the {total.limit:,} "
                "that array and bus allow)"
            )
    read, written = format_bytes(total.bytes_read), format_bytes(total.bytes_written)
    return fields | {"Traffic": f"{read} read, {written} written"}


def print_layers(
    layers: Sequence["LayerCost"], total: "Cost", *, title: str = "", wrong: Collection[int] = ()
) -> None:
    """Print a line for each layer, and one for the total. `wrong` holds numbers of layers.

    No figure is ever cut short: a terminal that is too narrow loses the shapes, and then wraps.
    """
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
        return ["-", "-", "-", *traffic]
    distance = f"{cost.cycles / cost.limit:.2f}" if cost.limit else "-"
    return [f"{cost.cycles:,}", f"{cost.utilization:.1%}", distance, *traffic]


def _line(cells: dict[str, str], widths: dict[str, int]) -> Text:
    texts = {name: Text(cells[name], overflow="ellipsis") for name in widths}
    for name, text in texts.items():
        text.align("left" if name in _LEFT_ALIGNED else "right", widths[name])
    return Text("  ").join(texts.values())
