"""A test of the regression."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from systolica_hw.spec.config import Config

from .bench import Bench

__all__ = ["Case", "case"]


@dataclass(frozen=True)
class Case:
    """A function that raises if the device is wrong, and the surroundings that it needs."""

    name: str
    body: Callable[[Bench], None]
    latencies: Sequence[int]
    """Of main memory. The seed picks one."""
    stalls: Sequence[float]
    """The probability that a channel pauses in a cycle. The seed picks one."""
    needs: Callable[[Config], object]
    """True of the configurations to which the case applies."""


def case(
    *,
    latencies: Sequence[int] = (2,),
    stalls: Sequence[float] = (0.0,),
    needs: Callable[[Config], object] = lambda config: True,
) -> Callable[[Callable[[Bench], None]], Case]:
    """Make a function a `Case`, named `module.function`."""

    def define(body: Callable[[Bench], None]) -> Case:
        name = f"{body.__module__.rpartition('.')[2]}.{body.__name__}"
        return Case(name, body, latencies, stalls, needs)

    return define
