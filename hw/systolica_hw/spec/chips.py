"""Chips in a ring: the links between them, and the route from one core to another.

Cores are numbered through all the chips, so core `n` of chip `c` is `c * cores + n`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

from .config import Config
from .errors import InputError
from .isa import Command, Signal, Store
from .units import as_integer, as_probability, as_quantity

__all__ = ["MAX_CHIPS", "MAX_PREDICTED_CHIPS", "ONE_CHIP", "Chips", "Route", "require_links"]

MAX_CHIPS = 8
"""The most chips that run together. A route then has at most seven hops."""

MAX_PREDICTED_CHIPS = 64
_MAX_LATENCY = 100_000


class Route(NamedTuple):
    """The way to a core, as a command names it."""

    hops: int
    """The chips to pass: towards the next if positive, and towards the previous if negative."""
    core: int
    """Its number within the chip where the route ends."""

    @classmethod
    def of(cls, command: Signal | Store) -> Self:
        """The route of a signal or of a remote store."""
        return cls(command.hops, command.core)


@dataclass(frozen=True)
class Chips:
    """Copies of one accelerator, each with its own main memory, and linked to both neighbours."""

    count: int = 1
    latency: int = 200
    """Cycles from a beat's leaving one chip to its being offered to the next. 0 acts as 1."""
    width: float = 8
    """The bytes a cycle that a link carries in each direction. A beat counts whole."""
    stall: float = 0.0
    """The probability that either end of a link pauses in a cycle."""

    def __post_init__(self) -> None:
        checked = {
            "count": as_integer("chips", self.count, 1, MAX_PREDICTED_CHIPS),
            "latency": as_integer("a link's latency", self.latency, 0, _MAX_LATENCY),
            "width": as_quantity("a link's width", self.width, "bytes a cycle", 0.001, 1_000_000),
            "stall": as_probability("a link's stall", self.stall),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def of(cls, chips: "Self | int | None") -> Self:
        """The given ring, or one of so many chips with the default links. `None` is one chip."""
        return chips if isinstance(chips, cls) else cls(1 if chips is None else chips)  # type: ignore[arg-type]

    def check(self, config: Config, *, predicted: bool = False) -> None:
        """Raise unless so many chips of a configuration can run, or at least be `predicted`."""
        if self.count > 1:
            require_links(config, f"a ring of {self.count} chips")
        if self.count > MAX_CHIPS and not predicted:
            raise InputError(
                f"{self.count} chips cannot run together: a ring has at most {MAX_CHIPS}. "
                f"`estimate` and `explore --predict` take up to {MAX_PREDICTED_CHIPS}"
            )

    def route(self, config: Config, source: int, target: int, way: int = 1) -> Route:
        """The shortest route from one core to another that does not pass through chip 0.

        Packets that chip 0 passed on could fill the whole ring, each waiting for the one ahead.
        Of two that are as short, it takes that whose hops have the sign of `way`.
        """
        start, (end, core) = source // config.cores, divmod(target, config.cores)
        choices = [end - start]
        if 0 in (start, end):
            choices.append(end - start + (self.count if end < start else -self.count))
        return Route(min(choices, key=lambda hops: (abs(hops), -way * hops)), core)

    def target(self, config: Config, source: int, route: Route) -> int:
        """The core at which a route from `source` ends."""
        return (source // config.cores + route.hops) % self.count * config.cores + route.core

    def obstacle(self, config: Config, source: int, command: Command) -> str | None:
        """Why a core must not take a command's route, or `None` if it may or there is none."""
        if not (isinstance(command, Signal) or (isinstance(command, Store) and command.remote)):
            return None
        route = Route.of(command)
        if route.hops and self.count == 1:
            return f"hops = {route.hops} leaves the chip, and there is no other"
        start, step = source // config.cores, 1 if route.hops > 0 else -1
        if any((start + hops) % self.count == 0 for hops in range(step, route.hops, step)):
            return (
                f"hops = {route.hops} from chip {start} passes through chip 0, which could block "
                "the ring: go the other way round"
            )
        return None

    def name(self, config: Config, core: int) -> str:
        """What messages call a core."""
        chip, number = divmod(core, config.cores)
        if self.count == 1:
            return f"core {number}"
        return f"chip {chip}" if config.cores == 1 else f"core {number} of chip {chip}"

    def beat_cycles(self, config: Config) -> float:
        """The mean cycles between two beats on a link that is never left waiting."""
        return max(config.bus_bytes / self.width, 1 / (1 - self.stall))


ONE_CHIP = Chips()


def require_links(config: Config, subject: str) -> None:
    """Raise unless a configuration has the hardware by which cores reach each other."""
    if not config.links:
        raise InputError(
            f"{subject} needs links = true, which this accelerator lacks: set that key, as with "
            "--set links=true"
        )
