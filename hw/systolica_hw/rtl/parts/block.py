"""The base of every block."""

from typing import TYPE_CHECKING, Any

from amaranth import Elaboratable, Fragment, Module
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Member, Out

from .pipeline import wire

__all__ = [
    "Block",
    "Cell",
    "has_user_cells",
    "probe",
    "replaces_cells",
    "sink",
    "source",
    "starts_unknown",
    "with_probe_prefix",
]


class Block(wiring.Component):  # type: ignore[type-arg]  # Generic only in the stubs.
    """A component whose ports are the keyword arguments of its constructor."""

    def __init__(self, **ports: Member) -> None:
        super().__init__(ports)

    if TYPE_CHECKING:
        # Amaranth creates the ports, and checks their use when it elaborates.
        def __getattr__(self, port: str) -> Any: ...


class Cell(Block):
    """A leaf that the design repeats many times.

    Cells of one `variant` are identical, so a platform with a `get_cell` method may build one
    and place it everywhere, or put a vendor's primitive in its stead.
    """

    def __init__(self, variant: str, /, **ports: Member) -> None:
        self.variant = variant
        super().__init__(**ports)

    def build(self) -> Module:
        """The portable implementation."""
        raise NotImplementedError

    def elaborate(self, platform: Any) -> Elaboratable:
        return platform.get_cell(self) if hasattr(platform, "get_cell") else self.build()


def probe(m: Module, platform: Any, **values: Any) -> None:
    """Show values under their names in `spec.probes`, if the platform collects probes."""
    if hasattr(platform, "probes"):
        platform.probes |= {name: wire(m, value, name) for name, value in values.items()}


def with_probe_prefix(block: Any, platform: Any, prefix: str) -> Any:
    """A block to use as a submodule, whose probes' names start with `prefix`."""
    if not hasattr(platform, "probes"):
        return block
    others, platform.probes = platform.probes, {}
    fragment = Fragment.get(block, platform)  # type: ignore[no-untyped-call]
    platform.probes = others | {prefix + name: each for name, each in platform.probes.items()}
    return fragment


def replaces_cells(platform: Any) -> bool:
    """Whether a user's or a vendor's cells may stand in for the portable ones."""
    return bool(getattr(platform, "replaces_cells", False))


def has_user_cells(platform: Any) -> bool:
    """Whether a user's may, which count on a cell's ports staying the same in every release."""
    return bool(getattr(platform, "has_user_cells", False))


def starts_unknown(platform: Any) -> bool:
    """Whether registers lack power-on values, as on an ASIC.

    Some that steer the control then take a reset. Any value would do for them, but a simulator
    cannot tell that, and would spread X.
    """
    return bool(getattr(platform, "asic", False))


def source(payload: ShapeLike) -> Member:
    """A port on which a block sends a stream."""
    return Out(stream.Signature(payload))


def sink(payload: ShapeLike) -> Member:
    """A port on which a block receives a stream."""
    return In(stream.Signature(payload))
