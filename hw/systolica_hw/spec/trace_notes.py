"""What the host notes in a trace, because no signal shows it: layers, start and bandwidth."""

from dataclasses import dataclass, field

from .memory_model import as_bandwidth

__all__ = ["NOTES_VERSION", "LayerNote", "RunNote", "TraceNotes"]

NOTES_VERSION = 1


@dataclass(frozen=True)
class LayerNote:
    """One layer of a run."""

    name: str
    number: int | None = None
    """As reports number it. Without one, it has its run's place in the trace, from 1."""
    stop: int | None = None
    """The cycles of its run up to its end, or `None` if it lasts as long as the run."""
    commands: tuple[int, ...] | None = None
    """For each core, the run's commands up to its last, or `None` for all that remain.

    A core that is left out has none.
    """


@dataclass(frozen=True)
class RunNote:
    """The layers of every run that starts from some cycle on, until the next note's."""

    cycle: int
    """Counted from the end of reset."""
    layers: list[LayerNote]


@dataclass(frozen=True)
class TraceNotes:
    """All the notes of one trace."""

    first_cycle: int = 0
    """The cycles between the end of reset and the start of the trace's window."""
    runs: list[RunNote] = field(default_factory=list)
    bandwidth: float | None = None
    """That of the simulated main memory, in bytes a cycle, if it had a limit."""

    def __post_init__(self) -> None:
        as_bandwidth(self.bandwidth)
