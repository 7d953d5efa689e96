"""The errors that running a device adds to those of the specification."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from systolica_hw.spec.errors import Error, InputError, MissingExtraError
from systolica_hw.spec.registers import Fault

__all__ = [
    "CapacityError",
    "ClusterError",
    "DeviceError",
    "DeviceTimeoutError",
    "FaultError",
    "WorkerError",
    "brief",
    "naming",
]

_BRIEF_LINES, _BRIEF_NUMBERS = 12, 4


class CapacityError(InputError):
    """A memory of the device has no room for what was asked. Nothing was run."""


class ClusterError(Error):
    """A cluster cannot go on: its scheduler or all its workers are gone, or one is unfit."""


class DeviceError(Error):
    """The device did not, or cannot, do what was asked."""


class FaultError(DeviceError):
    """The hardware stopped on a fault. It has been reset, and is usable again."""

    fault: Fault
    command: bytes
    """The encoded command that met the fault."""
    core: int
    """The core that ran it."""


class DeviceTimeoutError(DeviceError):
    """No command finished for far longer than any should take."""


class WorkerError(Error):
    """A worker process died before it had finished its job, or could not pass its error on."""


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Start the message of any of the library's errors with what it is about."""
    try:
        yield
    except MissingExtraError:
        raise  # It is about the installation.
    except Error as error:
        error.args = (f"{subject}: {error}",)
        raise


def brief(noun: str, obstacles: Iterable[tuple[int, str, str]]) -> str:
    """Obstacles, each a number, a kind and a reason, in a line for each kind and reason."""
    groups: dict[tuple[str, str], list[int]] = {}
    for number, kind, reason in obstacles:
        groups.setdefault((kind, reason), []).append(number)
    lines = []
    for (kind, reason), numbers in groups.items():
        shown, more = ", ".join(map(str, numbers[:_BRIEF_NUMBERS])), numbers[_BRIEF_NUMBERS:]
        which = f"{noun}s {shown}" if numbers[1:] else f"{noun} {shown}"
        lines.append(f"{which}{f' and {len(more):,} more' if more else ''} ({kind}): {reason}")
    if not lines[1:]:
        return lines[0]
    if lines[_BRIEF_LINES:]:
        lines[_BRIEF_LINES:] = ["and others, which `systolica inspect` lists"]
    return "\n  ".join([f"{sum(map(len, groups.values())):,} {noun}s cannot run:", *lines])
