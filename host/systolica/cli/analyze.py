"""`systolica analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

import systolica as sy
from systolica_hw.support import progress

from .options import JsonOption
from .output import (
    console,
    describe_config,
    format_bytes,
    print_fields,
    print_json,
    print_warning,
)
from .saving import check_outputs

if TYPE_CHECKING:
    from ..analysis import Analysis
    from ..analysis.traffic import Channel

__all__ = ["analyze"]

_BAR_WIDTH = 30
_LAYERS_SHOWN = 20


def analyze(
    trace: Annotated[
        Path,
        typer.Argument(
            metavar="TRACE",
            readable=False,
            help="A VCD or FST file, from run --trace or from your own testbench.",
        ),
    ],
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="FILE", help="Write a page of pictures that works offline."),
    ] = None,
    perfetto: Annotated[
        Path | None,
        typer.Option("--perfetto", metavar="FILE", help="Write a JSON trace for Perfetto."),
    ] = None,
    scope: Annotated[
        str | None,
        typer.Option(
            "--scope",
            metavar="PATH",
            help="Which accelerator, if the trace has several: tb.soc.npu0. A ring needs none.",
        ),
    ] = None,
    run: Annotated[
        int | None,
        typer.Option(
            "--run",
            metavar="N",
            help="Only one run, counted from 0: an operator, a layer of a list, or a whole model.",
        ),
    ] = None,
    energy: Annotated[
        Path | None,
        typer.Option(
            "--energy", metavar="FILE", help="A TOML table of picojoules, for the energy estimate."
        ),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Explain where every cycle of a waveform went."""
    check_outputs([html, perfetto], dict.fromkeys([trace, energy], "an input"))
    analysis = sy.analyze(trace, scope=scope, run=run, energy=energy)
    with progress.task("Writing the reports"):
        if html:
            analysis.write_html(html)
        if perfetto:
            analysis.write_perfetto(perfetto)

    if json:
        print_json(analysis.as_dict())
    else:
        _print_report(analysis, {"Page": html, "Perfetto": perfetto})
    for warning in analysis.warnings:
        print_warning(warning)


def _print_report(analysis: "Analysis", written: dict[str, Path | None]) -> None:
    from ..analysis import summary

    a, out, roofline = analysis, console(), analysis.roofline
    name = Text(f"{a.path}, scope {a.scope}")
    if not a.complete:
        name.append(" (incomplete: the figures cover only what it holds)", "bold yellow")
    print_fields(
        {
            "Trace": name,
            "Accelerator": (f"{a.chips} chips, each " if a.chips > 1 else "")
            + describe_config(a.config),
            **({} if a.layers[1:] else {"Layer": a.layers[0].name}),
            "Cycles": f"{a.cycles:,}" + (f" in {len(a.runs):,} runs" if len(a.runs) > 1 else ""),
            "Useful MACs": f"{a.macs:,}",
            "Span": f"{a.span:,} (fill {a.fill:,}, drain {a.drain:,})",
            "Utilization": f"{a.utilization:.1%} end to end, "
            f"{a.span_utilization:.1%} over the span",
        }
    )
    out.print()
    out.print(_breakdown_table(a))
    for note in filter(None, (summary.cores_note(a), summary.phases_note(a))):
        out.print(Text(note, "dim"))
    out.print()
    out.print(_pe_cycle_table(a))
    out.print()
    if a.layers[1:]:
        _print_layers(a)
        out.print()
    out.print(_engine_table(a))
    out.print()
    several = len(a.cores) > 1
    if several:
        out.print(_core_table(a))
        out.print()
    for _, headings, rows in summary.link_tables(a):
        table = _table(*headings)
        for row in rows:
            table.add_row(*row)
        out.print(table)
        out.print()
    print_fields(
        {
            **({"Imbalance": summary.imbalance_text(a)} if several else {}),
            "Overlap": summary.overlap_text(a),
            "Critical path": summary.path_text(a),
            **({"Longest gap": gap} if (gap := summary.gap_text(a)) else {}),
            "Read": _describe_channel(a.read),
            "Written": _describe_channel(a.write),
            **({"Bandwidth": used} if (used := summary.bandwidth_text(a)) else {}),
            "Roofline": f"{roofline.achieved:,.1f} of {roofline.attainable:,.1f} MACs a cycle at "
            f"{roofline.intensity:,.1f} a byte, under the {roofline.bound} roof",
            "Energy estimate": summary.energy_text(a),
            **{label: str(path) for label, path in written.items() if path},
        }
    )
    out.print()
    out.print(a.bottleneck.sentence)


def _table(first: str, *numbers: str) -> Table:
    table = Table(first, box=None, pad_edge=False)
    for heading in numbers:
        table.add_column(heading, justify="right")
    return table


def _breakdown_table(analysis: "Analysis") -> Table:
    counts = {key.replace("_", " "): cycles for key, cycles in analysis.breakdown.items()}
    return _share_table("Cause", "Cycles", counts)


def _pe_cycle_table(analysis: "Analysis") -> Table:
    from ..analysis.losses import label, ranked

    counts = {label(key, analysis.config): n for key, n in ranked(analysis.pe_cycles).items()}
    return _share_table("Work or loss", "PE-cycles", counts)


def _share_table(first: str, unit: str, counts: dict[str, int]) -> Table:
    table, total = _table(first, unit, "Share"), sum(counts.values())
    table.add_column(style="blue")
    block = "#" if console().options.ascii_only else "█"
    for name, count in counts.items():
        if share := count / total:
            table.add_row(name, f"{count:,}", f"{share:.1%}", block * round(share * _BAR_WIDTH))
    return table


def _print_layers(analysis: "Analysis") -> None:
    from ..analysis.summary import layers_note, loss_text

    table, layers = Table(box=None, pad_edge=False), analysis.worst_layers
    table.add_column("#", justify="right", no_wrap=True)
    table.add_column("Layer, worst first", overflow="fold")
    for heading in "Cycles", "Util.", "Fill", "Drain":
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Largest loss")
    for layer in layers[:_LAYERS_SHOWN]:
        figures = f"{layer.cycles:,}", f"{layer.utilization:.1%}", str(layer.fill), str(layer.drain)
        table.add_row(str(layer.number), layer.name, *figures, loss_text(layer, analysis.config))
    console().print(table)
    if rest := layers[_LAYERS_SHOWN:]:
        console().print(Text(f"--json and --html have the other {len(rest):,}.", "dim"))
    if note := layers_note(analysis):
        console().print(Text(note, "dim"))


def _engine_table(analysis: "Analysis") -> Table:
    table = _table("Engine", "Commands", "Busy", "Stalled", "Idle", "Bubbles")
    for name, use in analysis.engines.items():
        counts = use.commands, use.busy, use.stall, use.idle
        table.add_row(name, *(f"{count:,}" for count in counts), f"{use.bubble_ratio:.1%}")
    return table


def _core_table(analysis: "Analysis") -> Table:
    table = _table("Core", "MACs", "Utilization", "Span", "Waiting for others")
    for core in analysis.cores:
        figures = f"{core.macs:,}", f"{core.utilization:.1%}", f"{core.span:,}", f"{core.waiting:,}"
        table.add_row(core.name if analysis.chips > 1 else str(core.number), *figures)
    return table


def _describe_channel(channel: "Channel") -> str:
    return (
        f"{format_bytes(channel.bytes)}, {channel.bytes_per_cycle:.2f} bytes a cycle, "
        f"{channel.utilization:.1%} of the bus"
    )
