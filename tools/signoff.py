"""`make signoff`: every long check, each recorded against the inputs that it depends on."""

import hashlib
import json
import os
import platform
import re
import subprocess
import time
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, TypedDict

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from systolica.cli.errors import exiting_on_error, interrupting_on_sigterm
from systolica.executor import open_executor
from systolica_hw.spec.errors import InputError
from systolica_hw.support.cache import digest
from systolica_hw.support.files import make_folder, replacing

CHECKS = Path("tools/signoff.toml")
RECORDS = Path("build/signoff")
STYLES = {"pass": "green", "fail": "bold red", "stale": "yellow"}
OPTIONS = "MAKEFLAGS", "PYTEST_ADDOPTS"
"""No check inherits these variables, which can ignore its errors or leave out its tests."""


class Record(TypedDict):
    """How a check ended, and on what. It is plain data, since a worker sends it back."""

    passed: bool
    seconds: int
    commit: str
    skipped: str
    """What pytest said of tests that this computer could not run."""
    inputs: dict[str, str]
    """The digest of each file that it depends on, and of its recipe."""


@dataclass(frozen=True)
class Check:
    """A target of a checkout's Makefile. As a job, it needs that checkout at the same path."""

    root: Path
    target: str
    paths: tuple[str, ...]
    data: dict[str, str]
    """The folder that each of its variables names, or nothing if none was given."""

    def __str__(self) -> str:
        return f"make {self.target}"

    @property
    def log(self) -> Path:
        return RECORDS / f"{self.target}.log"

    @property
    def record(self) -> Path:
        return RECORDS / f"{self.target}.json"

    @property
    def lacks(self) -> list[str]:
        return [name for name, folder in self.data.items() if not folder]

    def inputs(self) -> dict[str, str]:
        """Files that Git does not know yet count too, unless it ignores them."""
        names = self._git("ls-files", "-zco", "--exclude-standard", "--", *self.paths).split("\0")
        files = {name: self.root / name for name in names}
        for name, folder in self.data.items():
            below = sorted(Path(folder).rglob("*"))
            files |= {f"{name}/{path.relative_to(folder)}": path for path in below}
        digests = {name: _digest(path) for name, path in files.items() if path.is_file()}
        return digests | {"its recipe": digest(self._recipe()), "Python": platform.python_version()}

    def __call__(self) -> Record | None:
        """Run it. There is no record if its inputs changed meanwhile."""
        inputs, start = self.inputs(), time.monotonic()
        commit = self._git("describe", "--always", "--dirty", "--exclude", "*").strip()
        # An earlier record would speak of a log that is gone.
        (self.root / self.record).unlink(missing_ok=True)
        with (self.root / self.log).open("w") as log:
            ended = subprocess.run(
                ["make", self.target, *map("=".join, self.data.items())],
                cwd=self.root,
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        seconds = round(time.monotonic() - start)
        skipped = re.findall(rb"\d+ skipped", (self.root / self.log).read_bytes())
        record = Record(
            passed=not ended.returncode,
            seconds=seconds,
            commit=commit,
            skipped=b", ".join(skipped).decode(),
            inputs=inputs,
        )
        return record if self.inputs() == inputs else None

    def save(self, record: Record) -> None:
        with replacing(self.record) as file:
            file.write(json.dumps(record).encode())

    def status(self) -> tuple[str, Record | None, str]:
        """Whether it passed, failed or is stale, its record if that still holds, and a remark."""
        if self.lacks:
            return "stale", None, f"needs {' and '.join(f'{name}=DIR' for name in self.lacks)}"
        try:
            record = json.loads(self.record.read_bytes())
        except FileNotFoundError:
            return "stale", None, "has not run"
        differences = record["inputs"].items() ^ self.inputs().items()
        if changed := sorted({name for name, _ in differences}):
            others = f" and {len(changed) - 1:,} more" if changed[1:] else ""
            return "stale", None, f"{changed[0]}{others} changed"
        if not record["passed"]:
            return "fail", record, f"see {self.log}"
        return "pass", record, record["skipped"]

    def _recipe(self) -> bytes:
        """The commands that make would run in a new checkout, wherever the data lies."""
        options = "--dry-run", "--always-make", "--no-print-directory"
        folders = (f"{name}={name}" for name in self.data)
        command = ["make", *options, self.target, *folders]
        return subprocess.check_output(command, cwd=self.root, env=_environment())

    def _git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=self.root, text=True)


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in OPTIONS}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def checks() -> dict[str, Check]:
    """By their targets. The environment names the folders of data, as it does for make."""
    table = tomllib.loads(CHECKS.read_text())
    groups = table.get("groups", {})
    return {
        target: Check(
            Path.cwd(),
            target,
            (*table["common"], *(path for x in keys["inputs"] for path in groups.get(x, [x]))),
            {name: _folder(name) for name in keys.get("data", ())},
        )
        for target, keys in table["checks"].items()
    }


def _folder(variable: str) -> str:
    if (given := os.environ.get(variable, "")) and not Path(given).is_dir():
        raise InputError(f"{variable}={given} is not a folder")
    return given and str(Path(given).resolve())


def show(all_checks: Iterable[Check]) -> bool:
    """Print the table, and return whether every check has passed."""
    table, states = Table("Check", "Result", "Took", "At", "", box=None, pad_edge=False), []
    for check in all_checks:
        state, record, remark = check.status()
        ran = (str(timedelta(seconds=record["seconds"])), record["commit"]) if record else ("", "")
        table.add_row(check.target, Text(state, STYLES[state]), *ran, Text(remark))
        states.append(state)
    Console().print(table)
    print(", ".join(f"{states.count(state)} {state}" for state in STYLES))
    return set(states) == {"pass"}


def main(
    only: Annotated[
        list[str] | None, typer.Argument(help="Run these checks, even if they are not stale.")
    ] = None,
    status: Annotated[bool, typer.Option("--status", help="Only print the table.")] = False,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
) -> None:
    """Run the checks that are stale, print the table, and fail unless all have passed."""
    every = checks()
    for name in only or ():
        if name not in every:
            raise InputError(f"{name} is not a check. They are {', '.join(every)}")
    chosen = [every[name] for name in only or every if only or every[name].status()[0] == "stale"]
    if due := [check for check in chosen if not check.lacks and not status]:
        make_folder(RECORDS)
        print(
            f"Running {len(due)} of {len(every)} checks, with their logs in {RECORDS}", flush=True
        )
        # A check uses all cores of its computer, and some measure time.
        with open_executor(None if scheduler else 1, scheduler) as executor:
            for attempt in executor.attempt(due):
                if attempt.result:
                    attempt.job.save(attempt.result)
                print(f"{attempt.job}: {attempt.error or attempt.job.status()[0]}", flush=True)
    raise typer.Exit(0 if show(every.values()) else 1)


if __name__ == "__main__":
    with exiting_on_error(), interrupting_on_sigterm():
        typer.run(main)
