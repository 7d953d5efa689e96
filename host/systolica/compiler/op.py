"""An operator as the compiler sees it, and the registry of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div

from ..ir import Node, Tensor
from ..runtime.memory.views import Buffer, Tile
from .builder import ProgramBuilder
from .kernel import Kernel, LazyKernel
from .needs import VECTOR_ENGINE, Needs
from .site import Site

__all__ = ["REGISTRY", "Op", "Padding", "Place", "register"]

Place = Buffer | Tile
"""Where a tensor lies: in main memory, or in the scratchpad."""

Padding = tuple[tuple[int, int], ...]
"""The elements before and after each axis."""

_LEAST_SHARE = 256
"""Fewer elements than this take a core less time than fetching its commands does."""

_registered: dict[str, type["Op"]] = {}

REGISTRY: Mapping[str, type["Op"]] = MappingProxyType(_registered)
"""Every operator that can be compiled, by the name of its class, except for private ones."""


@dataclass(frozen=True, eq=False)
class Op(Node):
    """A node that can be compiled. Besides `check` and `reference`, it has `emit` or `lower`."""

    registered: ClassVar[bool] = False

    @property
    def needs(self) -> Needs:
        """The keys that a configuration must have. A number asks only that a part be built."""
        return VECTOR_ENGINE

    @property
    def parallel_axes(self) -> Sequence[int]:
        """The output's axes along which `emit` may be given a part of the work, on each core.

        Inputs are cut with it, as they would broadcast.
        """
        return ()

    @property
    def streamed(self) -> Sequence[Tensor]:
        """The operands that must lie in main memory."""
        return ()

    @property
    def borders(self) -> Mapping[Tensor, Padding]:
        """The border of its zero point that it reads around an input."""
        return {}

    @property
    def parameters(self) -> Sequence[Tensor]:
        """The int32 inputs that the host reads, to patch its commands before each run."""
        return ()

    @property
    def in_place(self) -> bool:
        """Whether its output is `x` with some elements overwritten, which ends the life of `x`."""
        return False

    def macs_at(self, *parameters: Any) -> int:
        """Its useful multiply-accumulates, given the values of its `parameters`."""
        return self.macs

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        """Enqueue its commands on a core, given where its outputs and then its inputs lie."""
        raise InputError(f"a {type(self).__name__} has neither `emit` nor `lower`")

    def lower(self, config: Config) -> Sequence[Node] | None:
        """Simpler nodes that compute its outputs, or `None` if it emits commands itself."""
        return None

    def simplified(self, producers: Mapping[Tensor, Node]) -> "Op | None":
        """A node for the same outputs that spares some work, given the node behind each tensor."""
        return None

    def views(self, x: Any) -> Sequence[Any] | None:
        """Its outputs as views of `x`, if it only rearranges that. They may then share memory."""
        return None

    def parts(self, output: Any) -> Sequence[Any] | None:
        """Its inputs as views of its output, if it only gathers them. They may then share it."""
        return None

    def cycles(self, config: Config) -> int:
        """Roughly what it takes on one core, which decides whether several are worth it."""
        elements = max(tensor.size for tensor in (*self.inputs, *self.outputs))
        return 2 * elements // max(config.vector_group, 1)

    def limit(self, config: Config) -> int:
        """The cycles that the array or the bus needs for it, or 0 if it uses no array."""
        return 0

    def most_cores(self, config: Config) -> int:
        """How many cores it can use."""
        shape = self.outputs[0].shape
        longest = max((shape[axis] for axis in self.parallel_axes), default=1)
        shares = max(tensor.size for tensor in (*self.inputs, *self.outputs)) // _LEAST_SHARE
        return max(min(config.cores, longest, shares), 1)

    def schedule(self, site: Site) -> Kernel | LazyKernel:
        """Its kernel. By default each core emits a part of one of the `parallel_axes`."""
        places = [site.views[tensor] for tensor in (*self.outputs, *self.inputs)]
        shares = self._shares(places, site.core_count) if site.core_count > 1 else [places]
        for core, share in zip(site.cores, shares, strict=False):
            self.emit(core, *share)
        return Kernel([core.stream.take() for core in site.cores[: len(shares)]])

    def _shares(self, places: Sequence[Place], cores: int) -> list[list[Place]]:
        shape = places[0].shape
        # The best balanced axis, and among equals the outermost, whose rows stay longest.
        axis = min(
            sorted(axis % len(shape) for axis in self.parallel_axes),
            key=lambda axis: round(ceil_div(shape[axis], cores) / shape[axis], 1),
        )
        size, inner = ceil_div(shape[axis], cores), len(shape) - 1 - axis

        def cut(place: Place, start: int) -> Place:
            if place.ndim <= inner or place.shape[-1 - inner] == 1:
                return place
            return place[(..., slice(start, start + size), *[slice(None)] * inner)]

        return [[cut(place, start) for place in places] for start in range(0, shape[axis], size)]


_Kind = TypeVar("_Kind", bound=type[Op])


def register(kind: _Kind) -> _Kind:
    """A decorator that lets graphs with nodes of a class be compiled."""
    if not (isinstance(kind, type) and issubclass(kind, Op)):
        raise InputError(f"{kind!r} cannot be registered: it must be a subclass of Op")
    if kind.__eq__ is not object.__eq__:
        raise InputError(f"{kind.__name__} must be a dataclass with frozen=True and eq=False")
    # A user's operator may be defined again, as in a notebook, and its earlier nodes still compile.
    known = _registered.get(kind.__name__)
    if known and known.__module__.startswith("systolica.") and known.__module__ != kind.__module__:
        raise InputError(f"{known.__module__} already has an operator called {kind.__name__}")
    if not kind.__name__.startswith("_"):
        _registered[kind.__name__] = kind
    kind.registered = True
    return kind
