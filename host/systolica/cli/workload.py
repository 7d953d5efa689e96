"""Taking the workload from a command line."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from systolica_hw.spec.errors import InputError
from systolica_hw.support import progress

from .options import CalibrateOption, InputOption, MeanOption, OutputsOption, ScaleOption
from .output import print_warning
from .saving import check_outputs

if TYPE_CHECKING:
    from ..compiler import Executable
    from ..frontends.model_file import ModelFile
    from ..ir import Graph
    from ..workloads import Workload
    from ..workloads.inputs import InputFiles

__all__ = ["ModelOptions", "is_stated", "open_workload"]


def is_stated(context: typer.Context) -> bool:
    """Whether the user chose a configuration. A board and a compiled model bring their own."""
    source = context.get_parameter_source("config")
    return bool(context.params["settings"] or (source and source.name != "DEFAULT"))


class ModelOptions(NamedTuple):
    """The options that say how to read a model and its inputs."""

    inputs: InputOption = None
    outputs: OutputsOption = None
    calibrate: CalibrateOption = None
    mean: MeanOption = None
    scale: ScaleOption = None

    def keywords(self) -> dict[str, Any]:
        """Those of `parse_workload`."""
        numbers = {name: _numbers(name, getattr(self, name)) for name in ("mean", "scale")}
        return self._asdict() | numbers | {"inputs": self.inputs or ()}

    def open(self, path: str) -> "tuple[Graph | Executable | ModelFile, InputFiles]":
        """Read a model's file, and those of its inputs."""
        from ..frontends.images import Normalisation
        from ..workloads.inputs import InputFiles

        given = self.keywords()
        with progress.task("Reading the model"):
            files = InputFiles(given["inputs"], Normalisation(given["mean"], given["scale"]))
            return files.open(path, self.outputs, self.calibrate), files


def _numbers(name: str, text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        return [float(part) for part in re.split(r"[,;\s]+", text.strip(" []()"))]
    except ValueError:
        raise InputError(f"--{name} {text} is not allowed: give one number, or R,G,B") from None


def open_workload(
    words: Sequence[str],
    choices: Sequence[str] | None,
    outputs: Sequence[Path | None],
    model: ModelOptions,
    fuse: bool = True,
    also_read: Sequence[Path | None] = (),
    **keywords: Any,
) -> "Workload":
    """Read it, pick its layers and show its warnings, and check the files to be written after."""
    from ..workloads import parse_workload

    with progress.task("Reading the workload"):
        workload = parse_workload(*words, **model.keywords(), **keywords).select(*choices or ())
    read = *map(Path, words), *(model.inputs or ()), model.calibrate, *also_read
    roles: dict[Path | None, str] = {path: "an input" for path in read if path and path.exists()}
    check_outputs(
        outputs, roles | ({Path(workload.name): "the layer list"} if workload.listed else {})
    )
    for warning in workload.warnings:
        print_warning(warning)
    return workload if fuse else workload.unfused()
