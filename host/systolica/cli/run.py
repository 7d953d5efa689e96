"""`systolica run`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import systolica as sy

from .configuration import open_config
from .errors import fail
from .figures import (
    describe_cost,
    describe_host,
    describe_rate,
    describe_workload,
    print_layers,
)
from .mapping import (
    MappingOptions,
    describe_mapping,
    mapping_figures,
)
from .options import (
    DEFAULT_LATENCY,
    BackendOption,
    BandwidthOption,
    ClockOption,
    ConfigOption,
    ContextOption,
    CsvOption,
    EnergyOption,
    JobsOption,
    JsonOption,
    LatencyOption,
    LayersOption,
    NoFuseOption,
    PromptOption,
    SchedulerOption,
    SeedOption,
    SerialOption,
    SetOption,
    StallOption,
    TokensOption,
    WorkloadArgument,
)
from .output import Styled, describe_config, print_fields, print_json, print_warning
from .saving import Saving
from .tracing import TraceAllOption, TraceOption, TraceWindowOption, parse_trace
from .transformer import TextPrinter, describe_tokens
from .workload import ModelOptions, is_stated, open_workload

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from numpy.typing import NDArray

    from ..workloads import Report, Workload
    from ..workloads.labels import Guess

__all__ = ["run"]

_TIME_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}


def run(
    context: typer.Context,
    words: WorkloadArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="C.npy|Y.npz",
            help="Save the result, if it is correct. A .npz file takes all of a model's, by name.",
        ),
    ] = None,
    *,
    model: ModelOptions,
    layers: LayersOption = None,
    csv: CsvOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    config: ConfigOption = "default",
    settings: SetOption = None,
    clock: ClockOption = None,
    energy: EnergyOption = None,
    backend: BackendOption = "verilator",
    latency: LatencyOption = DEFAULT_LATENCY,
    bandwidth: BandwidthOption = None,
    stall: StallOption = 0.0,
    seed: SeedOption = 0,
    serial: SerialOption = False,
    no_fuse: NoFuseOption = False,
    tune: Annotated[
        bool,
        typer.Option(
            "--tune",
            help="Measure the best few schedules, and keep the winner for later runs.",
        ),
    ] = False,
    trace: TraceOption = None,
    trace_all: TraceAllOption = False,
    trace_window: TraceWindowOption = None,
    labels: Annotated[
        Path | None,
        typer.Option(
            "--labels",
            metavar="FILE",
            help="Print the top classes, from a file with a name on each line.",
            rich_help_panel="Model",
        ),
    ] = None,
    repeat: Annotated[
        int,
        typer.Option(
            "--repeat",
            metavar="N",
            help="Run the loaded model N times more, and print its inferences a second. With "
            "--mapping pipeline, stream N inputs through it.",
            show_default=False,
            rich_help_panel="Model",
        ),
    ] = 0,
    prompt: PromptOption = None,
    length: ContextOption = None,
    tokens: TokensOption = None,
    spread: MappingOptions,
    json: JsonOption = False,
) -> None:
    """Run a workload on the RTL, check it against NumPy, and count its cycles.

    The first run of a configuration compiles its simulator, which takes about a minute.
    """
    from ..boards.backends import advising, is_board, settings_for
    from ..device import checked_trace
    from ..executor import cores
    from ..workloads import (
        Workload,
        check_workload,
        estimate_workload,
        expected_seconds,
        run_workload,
        save_csv,
    )
    from ..workloads.conditions import describe_conditions
    from ..workloads.labels import Labels

    chosen = open_config(config, settings)
    memory = sy.MemoryModel(latency=latency, stall=stall, seed=seed, bandwidth=bandwidth)
    sequence: dict[str, Any] = {"prompt": prompt, "context": length, "tokens": tokens}
    workload = open_workload(
        words,
        layers,
        [output, csv],
        model,
        not no_fuse,
        [labels, energy],
        stacked=spread.streams,
        **sequence,
    )
    workload = spread.apply(workload, repeat)
    if (transformer := workload.transformer) and prompt is None and length is None:
        raise sy.InputError("give --prompt TEXT, or --context N to time it with random weights")
    if output:
        _check_saving(workload, output)
    if labels and not workload.model:
        raise sy.InputError(f"--labels is for a model, not for {workload.name}")
    classes = Labels(labels, workload.model.output_tensors) if labels and workload.model else None
    tracing = checked_trace(parse_trace(trace, trace_all, trace_window), backend)
    if tune and tracing:
        raise sy.InputError("the trace would hold every trial: run --tune first, and then --trace")
    jobs = 1 if tracing else jobs
    chosen, memory = settings_for(
        backend, chosen if is_stated(context) else workload.config, memory
    )
    workload.chips.check(chosen)
    table = sy.EnergyTable.load(energy) if energy else None
    with advising(memory):
        predicted = estimate_workload(workload, chosen, memory, serial, clock_mhz=clock)
    check_workload(workload, chosen, memory)
    # A cluster may be large enough for all layers at once.
    at_once = jobs or (cores() if scheduler is None else len(workload.layers))
    seconds = expected_seconds(predicted, backend, tune=tune, jobs=at_once)
    _warn_if_long(
        seconds if workload.pipeline else seconds * (1 + repeat), listed=len(workload.layers) > 1
    )
    printer = None
    if transformer and prompt is not None:
        # Weights that cannot be read are refused before a simulator is built.
        _ = transformer.source.quantised
        if not json and scheduler is None:
            printer = TextPrinter(transformer)
            workload = Workload.of(replace(transformer, on_token=printer))

    report = run_workload(
        workload,
        chosen,
        backend,
        memory,
        serial,
        tracing,
        tune=tune,
        jobs=jobs,
        scheduler=scheduler,
        clock_mhz=clock,
        energy=table,
        repeat=repeat,
    )
    if printer:
        printer.end()
    figures = transformer.figures(report.layers, report.outputs, chosen) if transformer else {}
    top = classes.top(list(report.outputs.values())[classes.position]) if classes else []
    files = describe_tokens(figures, clock) if figures else _describe_top(top)
    saving = Saving()
    if output and report.result is not None and report.total.correct:
        with saving.attempt():
            files["Saved"] = f"{output} ({_save(output, report.result, report.outputs)})"
    if csv:
        with saving.attempt():
            save_csv(csv, report)
            files["Table"] = str(csv)
    if tracing:
        files["Trace"] = f"{tracing.path}, with the view {tracing.view_path}"

    if workload.config and backend == "model":
        print_warning(
            "the result is not checked: this backend is a compiled model's only reference"
        )
    mapped = mapping_figures(workload, chosen, memory, serial)
    if json:
        guesses = {"top": [[each._asdict() for each in row] for row in top]} if top else {}
        print_json(report.as_dict() | guesses | figures | mapped)
    else:
        modelled = backend != "model" and not is_board(backend)
        conditions = describe_conditions(memory if modelled else None, serial, clock)
        _print_summary(
            workload,
            report,
            ", ".join([backend, *conditions]),
            memory.bandwidth,
            describe_mapping(workload, chosen, mapped),
            files,
        )
    _complain(workload, report)
    saving.check()


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _save(path: Path, result: "NDArray[Any]", outputs: "Mapping[str, NDArray[Any]]") -> str:
    from ..workloads import save_npy, save_npz

    if _is_archive(path) and outputs:
        save_npz(path, outputs)
        return ", ".join(outputs)
    save_npy(path, result)
    return f"{result.dtype}, shape {result.shape}"


def _describe_top(top: "Sequence[Sequence[Guess]]") -> dict[str, str]:
    """The best classes of one input, or the best one of each of a batch."""
    if len(top) == 1:
        rows = {f"Top {rank}": guess for rank, guess in enumerate(top[0], 1)}
    else:
        rows = {f"Input {number}": guesses[0] for number, guesses in enumerate(top, 1)}
    return {name: f"{x.label} (class {x.number}, score {x.score:.3g})" for name, x in rows.items()}


def _check_saving(workload: "Workload", path: Path) -> None:
    if len(workload.layers) > 1:
        raise sy.InputError("-o saves one layer's result: pick it with --layers, or use --csv")
    if (layer := workload.model) and layer.output_tensors[1:] and not _is_archive(path):
        raise sy.InputError(
            f"{layer.name} has {len(layer.output_tensors)} outputs: save them to a .npz file"
        )


def _print_summary(
    workload: "Workload",
    report: "Report",
    backend: str,
    bandwidth: float | None,
    mapping: dict[str, str],
    files: dict[str, str],
) -> None:
    total, error = report.total, report.layers[-1].rms_error
    real = "the float model" if workload.model else "float64"
    if workload.listed or report.layers[1:]:
        wrong = {layer.number for layer in report.layers if not layer.correct}
        print_layers(report.layers, total, wrong=wrong)
    print_fields(
        {
            "Workload": describe_workload(workload, total),
            "Accelerator": describe_config(report.config),
            **mapping,
            "Backend": backend,
            "Result": _verdict(workload, report),
            **({} if error is None else {"Error": f"{error:.2%} RMS, relative to {real}"}),
            **describe_host(workload),
            **describe_cost(workload, total, bandwidth),
            **describe_rate(report.rate),
            **files,
        }
    )


def _verdict(workload: "Workload", report: "Report") -> Styled:
    if not report.total.correct:
        return Styled("wrong", "bold red")
    if workload.config and report.total.cycles is None:
        return Styled("not checked", "yellow")
    if workload.config:
        return Styled("correct: every element equals the model backend's", "green")
    if report.config.format.is_float:
        return Styled("correct: every element is NumPy's, within float32's rounding", "green")
    return Styled("correct: every element equals NumPy's", "green")


def _warn_if_long(seconds: float, *, listed: bool) -> None:
    for unit, length in _TIME_UNITS.items():
        if seconds >= 2 * length:
            print_warning(
                f"this run would take about {seconds / length:,.0f} {unit}. `systolica estimate` "
                f"predicts its cycles in seconds{', and --layers runs a part' if listed else ''}."
            )
            return


def _complain(workload: "Workload", report: "Report") -> None:
    """Warn of sums that wrapped, and fail if any layer was wrong."""
    layers = {workload.describe(layer.number): layer for layer in report.layers}
    for name, layer in layers.items():
        if layer.wrapped:
            print_warning(
                f"{name}: int32 overflowed in {layer.wrapped:,} of the sums, which wrapped "
                "around. With int8 operands, a K below 131,072 never does."
            )
    if wrong := [f"{name}: {layer.mismatch}" for name, layer in layers.items() if layer.mismatch]:
        fail("\n".join(wrong))
