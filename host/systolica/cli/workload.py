"""Taking the workload from a command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from systolica_hw.spec.errors import InputError
from systolica_hw.support import progress
from systolica_hw.support.files import check_writable

from .output import print_warning

if TYPE_CHECKING:
    from ..workloads import Workload

__all__ = ["is_stated", "open_workload"]


def is_stated(context: typer.Context) -> bool:
    """Whether the user chose a configuration. A board and a compiled model bring their own."""
    source = context.get_parameter_source("config")
    return bool(context.params["settings"] or (source and source.name != "DEFAULT"))


def open_workload(
    words: Sequence[str],
    choices: Sequence[str] | None,
    outputs: Sequence[Path | None],
    inputs: Sequence[Path] = (),
    fuse: bool = True,
) -> "Workload":
    """Read it, pick its layers and show its warnings, and check the files to be written after."""
    from ..workloads import parse_workload

    with progress.task("Reading the workload"):
        workload = parse_workload(*words, inputs=inputs).select(*choices or ())
    taken = {path.resolve(): "an input" for path in (*map(Path, words), *inputs) if path.exists()}
    if workload.listed:
        taken[Path(workload.name).resolve()] = "the layer list"
    for output in filter(None, outputs):
        check_writable(output)
        if role := taken.get(output.resolve()):
            raise InputError(f"cannot write {output}: it is {role}")
        taken[output.resolve()] = "another output too"
    for warning in workload.warnings:
        print_warning(warning)
    return workload if fuse else workload.unfused()
