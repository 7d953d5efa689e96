"""`systolica explore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.text import Text

import systolica as sy
from systolica_hw.support import progress

from .configuration import open_config
from .errors import Status, fail
from .mapping import (
    MappingOptions,
    RepeatOption,
)
from .options import (
    DEFAULT_LATENCY,
    BandwidthOption,
    BatchOption,
    BitAreaOption,
    ClockOption,
    ContextOption,
    JobsOption,
    JsonOption,
    LatencyOption,
    LayersOption,
    NoFuseOption,
    SchedulerOption,
    SeedOption,
    SerialOption,
    SetOption,
    StallOption,
    TokensOption,
    WorkloadArgument,
    option,
)
from .output import aligned, console, print_fields, print_json, print_warning
from .workload import ModelOptions, open_workload

if TYPE_CHECKING:
    from ..exploration import Exploration

__all__ = ["explore"]

_GOALS, _FILES = "Goals", "Files"


def explore(
    words: WorkloadArgument,
    sweeps: Annotated[
        list[str] | None,
        option(
            "--sweep",
            "KEY=V1,V2",
            "Values of a configuration key, latency, bandwidth, mapping, chips, split, "
            "link_latency or link_width. Repeat it to combine keys.",
        ),
    ] = None,
    layers: LayersOption = None,
    predict: Annotated[
        bool, option("--predict", "", "Only predict: run nothing on the RTL.")
    ] = False,
    every: Annotated[
        bool, option("--all", "", "Measure every point of a large sweep, not just its front.")
    ] = False,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    area: Annotated[
        str | None,
        option(
            "--area --target",
            "FAMILY|FILE",
            "Ask Yosys for the area on ecp5, ice40 or xc7, or in the cells of a Liberty file. "
            "Needs the fpga extra.",
            _GOALS,
        ),
    ] = None,
    bit_area: BitAreaOption = None,
    board: Annotated[
        str | None,
        option("--board", "NAME", "Start from a board's preset, and fit its FPGA.", _GOALS),
    ] = None,
    budget: Annotated[
        list[str] | None,
        option(
            "--budget",
            "COST=MOST",
            "Limit pes, memory_kib, chips, energy_pj, luts, flip_flops, dsps, ram_blocks, area_um2 "
            "or logic_um2. Repeatable.",
            _GOALS,
        ),
    ] = None,
    costs: Annotated[
        list[str] | None,
        option(
            "--cost",
            "COST",
            "What the front weighs against cycles, in place of size or area. Repeatable.",
            _GOALS,
        ),
    ] = None,
    host_share: Annotated[
        float | None,
        option(
            "--host-share",
            "FRACTION",
            "The host's part of an application's time with the first point, for Amdahl's law.",
            _GOALS,
        ),
    ] = None,
    energy: Annotated[
        Path | None,
        option("--energy", "FILE", "A TOML table of picojoules, for the energy estimate.", _GOALS),
    ] = None,
    csv: Annotated[
        Path | None, option("--csv", "FILE", "Write each point's figures as CSV.", _FILES)
    ] = None,
    html: Annotated[
        Path | None, option("--html", "FILE", "Write a page with the Pareto front.", _FILES)
    ] = None,
    save: Annotated[
        Path | None,
        option("--save", "FILE", "Save the front's fastest point as a configuration.", _FILES),
    ] = None,
    pick: Annotated[int | None, option("--pick", "N", "Save point N instead.", _FILES)] = None,
    record: Annotated[
        Path | None,
        option("--record", "FILE", "Keep finished points here, not in the cache.", _FILES),
    ] = None,
    fresh: Annotated[
        bool, option("--fresh", "", "Do not resume: redo the points that are recorded.", _FILES)
    ] = False,
    config: Annotated[
        str | None,
        option(
            "--config",
            "PRESET|FILE",
            "A preset or a TOML or .cfg file, for the keys that are not swept.",
            "Accelerator",
        ),
    ] = None,
    settings: SetOption = None,
    clock: ClockOption = None,
    backend: Annotated[
        str,
        option("--backend", "NAME", "verilator, cocotb-verilator or cocotb-icarus.", "Simulation"),
    ] = "verilator",
    latency: LatencyOption = DEFAULT_LATENCY,
    bandwidth: BandwidthOption = None,
    stall: StallOption = 0.0,
    seed: SeedOption = 0,
    serial: SerialOption = False,
    no_fuse: NoFuseOption = False,
    *,
    model: ModelOptions,
    context: ContextOption = None,
    tokens: TokensOption = None,
    batch: BatchOption = None,
    spread: MappingOptions,
    repeat: RepeatOption = 0,
    json: JsonOption = False,
) -> None:
    """Compare configurations on a workload, and find those that no other beats.

    Each design that is measured needs a simulator of its own, which takes about a minute to
    compile. --predict needs none.
    """
    from .. import exploration
    from ..exploration.goals import Goals

    ring = spread.ring
    # A ring alone is a sweep of one point.
    sweep = exploration.Sweep.parse(*sweeps or ([f"chips={ring.count}"] if ring.count > 1 else []))
    if predict and every:
        raise sy.InputError("--predict measures no point, and --all every one: choose one")
    if pick is not None and not (save and 1 <= pick <= len(sweep)):
        raise sy.InputError(f"--pick takes a point from 1 to {len(sweep):,}, and needs --save FILE")
    goals: dict[str, Any] = {
        "measure": "none" if predict else "all" if every else "front",
        "area": area,
        "bit_area_um2": bit_area,
        "board": board,
        "budget": _limits(budget or []),
        "costs": [name for text in costs or () for name in text.split(",")],
        "host_share": host_share,
    }
    checked = Goals(sweep, **goals)
    goals["area"] = checked.library or area
    base = open_config(config or checked.board or "default", settings)
    memory = sy.MemoryModel(latency=latency, stall=stall, seed=seed, bandwidth=bandwidth)
    read = [energy, Path(area) if area and checked.library else None]
    sequence: dict[str, Any] = {"context": context, "tokens": tokens, "batch": batch}
    workload = open_workload(
        words, layers, [csv, html, save, record], model, not no_fuse, read, stacked=True, **sequence
    )
    if batch not in (None, 1) and not predict:
        raise sy.InputError("a batch can only be predicted: add --predict")
    table = sy.EnergyTable.load(energy) if energy else None

    found = exploration.explore(
        workload,
        sweep,
        base,
        memory,
        chips=ring,
        mapping=spread.mapping,
        split=spread.split,
        repeat=repeat,
        **goals,
        energy=table,
        clock_mhz=clock,
        serial=serial,
        backend=backend,
        jobs=jobs,
        scheduler=scheduler,
        record=record,
        fresh=fresh,
    )
    with progress.task("Writing the reports"):
        if csv:
            found.write_csv(csv)
        if html:
            found.write_html(html)
    if json:
        print_json(found.as_dict())
    else:
        _print_points(found)
        _print_notes(found, {"Table": csv, "Page": html})
    if save:
        point = found.write_config(save, pick)
        console(stderr=json).print(f"Saved {point} as {save}")
    _complain(found)


def _limits(texts: list[str]) -> dict[str, str]:
    limits = {}
    for text in (part for each in texts for part in each.split(",")):
        name, equals, most = text.partition("=")
        if not equals:
            raise sy.InputError(f"{text!r} is not a budget: write COST=MOST, such as luts=40000")
        limits[name] = most
    return limits


def _print_points(found: "Exploration") -> None:
    from ..exploration.summary import cells, headings, remark

    titles, *rows = aligned([headings(found), *(cells(found, point) for point in found.points)])
    lines = [Text(f"  {titles}", "bold")]
    for point, row in zip(found.points, rows, strict=True):
        lines.append(Text(f"* {row}", "green") if point.pareto else Text(f"  {row}"))
        if point.reason:
            lines[-1].append(f"  {remark(point)}", "red" if point.status == "failed" else "yellow")
    console().print(Text("\n").join(lines), end="\n\n")


def _print_notes(found: "Exploration", files: dict[str, Path | None]) -> None:
    from ..exploration.summary import notes

    fields = {"Workload": found.workload} | notes(found)
    fields["Front"] += ", marked *"
    if found.conditions:
        fields["Conditions"] = ", ".join(found.conditions)
    if found.resumed:
        results = f"{found.resumed:,} result{'s' if found.resumed > 1 else ''}"
        fields["Resumed"] = f"{results} from {found.record} (--fresh redoes the work)"
    print_fields(fields | {label: str(path) for label, path in files.items() if path})


def _complain(found: "Exploration") -> None:
    points = found.points
    if failed := [point for point in points if point.status == "failed"]:
        fail(f"{len(failed):,} of {len(points):,} points failed. {failed[0]}: {failed[0].reason}")
    if all(point.status == "invalid" for point in points):
        fail(f"no point is valid. {points[0]}: {points[0].reason}", Status.BAD_INPUT)
    if not found.front:
        print_warning("no point is within the budget")
