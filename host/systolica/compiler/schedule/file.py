"""Schedules as versioned JSON."""

from dataclasses import fields
from os import PathLike
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from systolica_hw.spec.errors import InputError
from systolica_hw.support.files import as_path, replacing

from .structure import ScheduleError, Structure

__all__ = ["load_schedule", "save_schedule"]

_MAX_BYTES = 1 << 20
_VERSION_2 = {"packed", "unfolded", "paced", "assembled"}
"""The fields that it adds."""


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1, 2]
    schedule: Structure


def save_schedule(schedule: Structure, path: str | PathLike[str]) -> None:
    """Replace a file, in one step."""
    # A schedule that uses nothing of version 2 stays a file that earlier releases open.
    unused = {name for name in _VERSION_2 if getattr(schedule, name) == getattr(Structure, name)}
    stored = _File(format_version=1 if unused == _VERSION_2 else 2, schedule=schedule)
    text = stored.model_dump_json(indent=2, exclude={"schedule": unused})
    with replacing(as_path(path)) as file:
        file.write(f"{text}\n".encode())


def load_schedule(path: str | PathLike[str]) -> dict[str, Any]:
    """The fields in a file, checked as the steps would check them."""
    path = as_path(path)
    try:
        with path.open("rb") as file:
            found = _File.model_validate_json(file.read(_MAX_BYTES)).schedule
        return {each.name: getattr(found, each.name) for each in fields(found)}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        place, message = ".".join(map(str, problem["loc"])), problem["msg"]
        reason = ": ".join(filter(None, [place, message.removeprefix("Value error, ")]))
    except InputError as error:
        reason = str(error)
    raise ScheduleError(f"{path} is not a schedule that this version can use: {reason}")
