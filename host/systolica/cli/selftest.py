"""`systolica selftest`."""

from typing import Annotated

import typer
from rich.text import Text

import systolica as sy

from .errors import fail
from .options import JsonOption
from .output import print_fields, print_json

__all__ = ["selftest"]

_VERDICTS = {True: ("ok", "green"), False: ("FAILED", "bold red")}


def selftest(
    backend: Annotated[
        str, typer.Option("--backend", metavar="serial:PORT", help="The board's serial port.")
    ],
    json: JsonOption = False,
) -> None:
    """Check a board's link, identity, memory and array, and say what a failure points to.

    It overwrites all of the board's memory.
    """
    result = sy.selftest(backend)
    if json:
        print_json(result.to_dict())
    else:
        print_fields({check.name.capitalize(): _describe(check) for check in result.checks})
    for check in result.checks:
        if check.passed is False:
            fail(f"the board failed the check of its {check.name}")


def _describe(check: "sy.Check") -> Text:
    if check.passed is None:
        return Text(check.finding, "dim")
    return Text.assemble(_VERDICTS[check.passed], ": ", check.finding)
