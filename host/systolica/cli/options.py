"""The options that several subcommands take, as annotations for their parameters.

`open_config(config, settings)` and `MemoryModel` check the values.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

__all__ = [
    "DEFAULT_LATENCY",
    "BackendOption",
    "BandwidthOption",
    "BatchOption",
    "BitAreaOption",
    "CalibrateOption",
    "CellsOption",
    "ClockOption",
    "ConfigOption",
    "ContextOption",
    "CsvOption",
    "EnergyOption",
    "InputOption",
    "JobsOption",
    "JsonOption",
    "LatencyOption",
    "LayersOption",
    "MeanOption",
    "ModelArgument",
    "NoFuseOption",
    "OutputsOption",
    "PromptOption",
    "ScaleOption",
    "SchedulerOption",
    "SeedOption",
    "SerialOption",
    "SetOption",
    "StallOption",
    "TokensOption",
    "WorkloadArgument",
    "option",
]

DEFAULT_LATENCY = 32
"""That of `MemoryModel`, which takes too long to import for `--help`."""

_MODEL, _ACCELERATOR, _SIMULATION = "Model", "Accelerator", "Simulation"
_TEXT = "Transformer"


def option(names: str, metavar: str, text: str, panel: str | None = None) -> Any:
    """Typer's own, in short. `names` has each spelling, with spaces between."""
    return typer.Option(*names.split(), metavar=metavar, help=text, rich_help_panel=panel)


WorkloadArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="WORKLOAD",
        help="MxNxK for random data, where A is M×K and B is K×N; A.npy B.npy, of values that "
        "fit the dtype; LIST.csv, of GEMM or convolution layers as SCALE-Sim writes them; "
        "MODEL.tflite or MODEL.onnx; MODEL.sy, from `compile`; hf:NAME_OR_FOLDER, a "
        "transformer; or attention:HEADSxSEQxDIM, which may end in :causal or :decode.",
    ),
]
ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="A .tflite or .onnx file.")]
LayersOption = Annotated[
    list[str] | None,
    typer.Option(
        "--layers",
        metavar="CHOICE",
        help="Keep only these layers of a list: a name, a pattern such as 'conv2*', a number, or "
        "a range such as 3-7. Repeatable, or separated by commas.",
    ),
]
InputOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--input",
        metavar="X.npy|IMAGE",
        help="A model's input, in place of random values. Its shape settles any open sizes, and an "
        "image is resized. Repeat it for each input.",
        rich_help_panel=_MODEL,
    ),
]
OutputsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--outputs",
        metavar="NAME,...",
        help="End the model at these tensors, as `inspect` names them.",
        rich_help_panel=_MODEL,
    ),
]
CalibrateOption = Annotated[
    Path | None,
    typer.Option(
        "--calibrate",
        metavar="SAMPLES",
        help="Quantise a float ONNX model on these inputs: a .npy file whose first axis is the "
        "batch, a .npz file with such an array for each input, or a folder of images. For "
        "hf:NAME, a text file.",
        rich_help_panel=_MODEL,
    ),
]
PromptOption = Annotated[
    str | None,
    typer.Option(
        "--prompt", metavar="TEXT", help="The text to continue or to embed.", rich_help_panel=_TEXT
    ),
]
ContextOption = Annotated[
    int | None,
    typer.Option(
        "--context",
        metavar="N",
        help="In place of a prompt, the number of its tokens: 64 by default. This needs only the "
        "model's config.json.",
        rich_help_panel=_TEXT,
    ),
]
TokensOption = Annotated[
    int | None,
    typer.Option(
        "--tokens", metavar="N", help="The tokens to generate: 8 by default.", rich_help_panel=_TEXT
    ),
]
BatchOption = Annotated[
    int | None,
    typer.Option(
        "--batch", metavar="N", help="The sequences to decode side by side.", rich_help_panel=_TEXT
    ),
]
CellsOption = Annotated[
    Path | None,
    typer.Option(
        "--cells",
        metavar="FILE.py",
        help="Run this file, whose function map_cell gives your own multiplier, PE or RAM.",
    ),
]
MeanOption = Annotated[
    str | None,
    typer.Option(
        "--mean",
        metavar="M|R,G,B",
        help="Subtract this from an image's pixels, which run from 0 to 255.",
        rich_help_panel=_MODEL,
    ),
]
ScaleOption = Annotated[
    str | None,
    typer.Option(
        "--scale",
        metavar="S|R,G,B",
        help="Then divide them by this, to give the model's real input.",
        rich_help_panel=_MODEL,
    ),
]
NoFuseOption = Annotated[
    bool,
    typer.Option(
        "--no-fuse",
        help="Send the intermediates of a model or of attention through main memory.",
    ),
]
CsvOption = Annotated[
    Path | None, typer.Option("--csv", metavar="FILE", help="Write each layer's figures as CSV.")
]
JobsOption = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        metavar="N",
        min=1,
        help="Processes to work in. By default, one for each CPU core.",
    ),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Do the work on a Dask cluster, such as tcp://HOST:8786. Needs the cluster extra.",
    ),
]
SerialOption = Annotated[
    bool, typer.Option("--serial", help="Let no two commands overlap, to show what overlap gains.")
]
ConfigOption = Annotated[
    str,
    typer.Option(
        "--config",
        metavar="PRESET|FILE",
        help="A preset (default, icebreaker, icebreaker-networks, ulx3s, ulx3s-networks), a TOML "
        "file or SCALE-Sim's .cfg.",
        rich_help_panel=_ACCELERATOR,
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change one key, such as rows=8, dataflow=os or dtype=bfloat16. Repeatable. "
        "The config.toml of `generate` lists them all.",
        rich_help_panel=_ACCELERATOR,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
BackendOption = Annotated[
    str,
    typer.Option(
        "--backend",
        metavar="NAME",
        help="verilator, cocotb-verilator, cocotb-icarus, model (NumPy; counts no cycles), "
        "serial:PORT (a board, which tells its own configuration), or uio:DEVICE (on a Zynq or a "
        "Kria).",
        rich_help_panel=_SIMULATION,
    ),
]
LatencyOption = Annotated[
    int,
    typer.Option(
        "--latency",
        metavar="CYCLES",
        help="How long main memory takes to answer.",
        rich_help_panel=_SIMULATION,
    ),
]
BandwidthOption = Annotated[
    float | None,
    typer.Option(
        "--bandwidth",
        metavar="BYTES_A_CYCLE",
        help="What main memory can move, reads and writes together, such as 4 or 1.6. By default, "
        "only the bus limits it.",
        rich_help_panel=_SIMULATION,
    ),
]
EnergyOption = Annotated[
    Path | None,
    typer.Option(
        "--energy",
        metavar="FILE",
        help="A TOML table of picojoules, for the energy estimate.",
        rich_help_panel=_ACCELERATOR,
    ),
]
BitAreaOption = Annotated[
    float | None,
    typer.Option(
        "--bit-area",
        metavar="UM2",
        help="What a bit of RAM takes beside standard cells, in µm². By default, a third of the "
        "library's flip-flop.",
    ),
]
ClockOption = Annotated[
    float | None,
    typer.Option(
        "--clock",
        metavar="MHZ",
        help="Also give times, at this frequency. It changes no cycle count.",
        rich_help_panel=_ACCELERATOR,
    ),
]
StallOption = Annotated[
    float,
    typer.Option(
        "--stall",
        metavar="PROBABILITY",
        help="The chance that each AXI channel pauses in a cycle, from 0 to below 1.",
        rich_help_panel=_SIMULATION,
    ),
]
SeedOption = Annotated[
    int,
    typer.Option(
        "--seed",
        metavar="N",
        help="Decides the random data and the stalls.",
        rich_help_panel=_SIMULATION,
    ),
]
