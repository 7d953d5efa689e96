"""How an operator is computed: an immutable value, changed by steps that each return another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

from systolica_hw.spec.geometry import ceil_div

from ...runtime.arrays import as_integer
from .listing import listing
from .loops import CORE, Loop
from .structure import MAX_COUNT, MAX_DEPTH, RUN, ScheduleError, Structure

__all__ = ["Schedule"]

_MAX_SHARES = 4096


@dataclass(frozen=True)
class Schedule(Structure):
    """A nest of loops around one product, and how `a`, `b` and the result `c` are held on chip.

    `Schedule(operator)` has no loops: it loads both operands whole, multiplies, and stores. Every
    schedule gives the same integers. A step refuses what is illegal anywhere; whether the blocks
    suit a configuration shows when the schedule is run or predicted. `print` shows the loops.
    """

    def split(self, axis: str, size: int | Sequence[int]) -> Self:
        """Add an innermost loop over blocks of `axis`. Of several sizes, the last repeats.

        The loop has the axis's name. Splitting `m` again cuts its blocks, in `m.1`, `m.2`, ...
        """
        given = size if isinstance(size, Sequence) else [size]
        sizes = tuple(as_integer("size", each, 1, MAX_COUNT) for each in given)
        earlier = sum(loop.axis == axis and not loop.bound for loop in self.loops)
        loop = Loop(f"{axis}.{earlier}" if earlier else axis, axis, sizes)
        return replace(self, loops=(*self.loops, loop))

    def reorder(self, *names: str) -> Self:
        """Put the named loops in this order, outermost first, in the places that they hold."""
        places = [self._position(name) for name in names]
        if len(set(places)) < len(places):
            raise ScheduleError(f"the order {', '.join(names)} names a loop twice")
        moved = dict(zip(sorted(places), places, strict=True))
        loops = tuple(self.loops[moved.get(place, place)] for place in range(len(self.loops)))
        for axis in self.axes:
            cuts = [[x.name for x in nest if x.axis == axis] for nest in (self.loops, loops)]
            if cuts[0] != cuts[1]:
                raise ScheduleError(
                    f"{', '.join(cuts[0])} must stay in that order: each cuts the one before"
                )
        return replace(self, loops=loops)

    def fuse(self, outer: str, inner: str) -> Self:
        """Make two axes one, named by both, so that its blocks need not be rectangles.

        They must follow each other in memory, as `y` and `x` do in a 1×1 convolution. Where each
        group has one channel, fusing `g` and `n` makes the convolution a depthwise one.
        """
        for axis in outer, inner:
            self._size(axis)
        if split := [loop.name for loop in self.loops if loop.axis in (outer, inner)]:
            raise ScheduleError(f"{outer} and {inner} cannot be fused: {split[0]} is already split")
        return replace(self, fused=(*self.fused, (outer, inner)))

    def pack(self, pixels: int) -> Self:
        """Fill the lanes of a depthwise convolution of few channels with neighbouring pixels.

        `x` then counts sets of so many pixels, and `g` has the channels of a whole set.
        """
        if split := [loop.name for loop in self.loops if loop.axis in ("x", "g")]:
            raise ScheduleError(f"pixels cannot be packed: {split[0]} is already split")
        return replace(self, packed=as_integer("pixels", pixels, 1, MAX_DEPTH))

    def unfold(self) -> Self:
        """Load a convolution's pixels anew for each `x`, so that a whole window is one run.

        With few channels, a tile of weights then holds several rows of the filter.
        """
        return replace(self, unfolded=True)

    def bind(self, axis: str, cores: int, multiple: int = 1) -> Self:
        """Share an axis of the result among `cores`, in a loop outside those of `split`.

        Shares are whole multiples, but for the last, and differ by at most one multiple. Binding
        several axes makes a grid. Shares beyond the configuration's cores wait for their turn.
        """
        multiple = as_integer("multiple", multiple, 1, MAX_COUNT)
        units = ceil_div(self._size(axis), multiple)
        each, larger = divmod(units, min(as_integer("cores", cores, 1, _MAX_SHARES), units))
        sizes = (*[(each + 1) * multiple] * larger, each * multiple)
        earlier = len(self._grid)
        loop = Loop(f"{CORE}.{earlier}" if earlier else CORE, axis, sizes)
        return replace(self, loops=(*self._grid, loop, *self.loops[earlier:]))

    def keep(self, operand: str, at: str) -> Self:
        """Keep the blocks of `a` or `b` on chip for one iteration of a loop, or for the `"run"`.

        Each block is loaded when a product first needs it. At `"step"`, every product loads anew.
        """
        if operand not in ("a", "b"):
            raise ScheduleError(f"{operand!r} cannot be kept: choose a or b, or use epilogue for c")
        return self._stage(operand, at=at)

    def assemble(self, operand: str) -> Self:
        """Keep all of `a` or `b` for the run, as one tile into which each block loads at first use.

        With the key `whole_beats`, neighbouring blocks of unaligned rows then share no bus beat.
        """
        kept = self.keep(operand, RUN) if operand in ("a", "b") else self
        return replace(kept, assembled=tuple(sorted({*self.assembled, operand}, key=str)))

    def epilogue(self, at: str) -> Self:
        """Add the bias, rescale and store once for all that an iteration of a loop computes.

        At `"step"`, each product's block is stored as soon as its sums are complete.
        """
        return self._stage("c", at=at)

    def buffer(self, tensor: str, depth: int) -> Self:
        """Make room for `depth` times what is kept of `a`, `b` or `c`, so that engines overlap."""
        return self._stage(tensor, depth=as_integer("depth", depth, 1, MAX_DEPTH))

    def place(self, tensor: str, *banks: int | range) -> Self:
        """Align a tensor with banks: its blocks go to each bank, or range of banks, in turn."""
        spans = []
        for bank in banks:
            if isinstance(bank, range) and bank.step == 1:
                spans.append((bank.start, bank.stop))
            else:
                number = as_integer("bank", bank, 0, MAX_COUNT)
                spans.append((number, number + 1))
        return self._stage(tensor, banks=tuple(spans))

    def stagger(self, products: int = 0, stores: int = 0) -> Self:
        """Enqueue products that many steps after their loads, and stores after their products.

        Dispatch is in order, so this keeps one engine's full queue from starving the others.
        """
        lags = (as_integer("a lag", lag, 0, MAX_DEPTH) for lag in (products, stores))
        return replace(self, lags=(next(lags), next(lags)))

    def pace(self, sums: int) -> Self:
        """Start no block in a bank until the one before it there has only `sums` left to store.

        A product that reads a bank holds up the stores from it. Those last rows get a store of
        their own, which covers the time until the product reads. With 0, nothing is held back.
        """
        return replace(self, paced=as_integer("sums", sums, 0, MAX_COUNT))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the schedule, with its operator, as JSON."""
        from .file import save_schedule

        save_schedule(self, path)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Schedule":
        """Read what `save` wrote."""
        from .file import load_schedule

        return Schedule(**load_schedule(path))

    def __str__(self) -> str:
        return listing(self)

    def _stage(self, tensor: str, **changes: Any) -> Self:
        if tensor not in ("a", "b", "c"):
            raise ScheduleError(f"there is no tensor {tensor!r}: choose a, b or c")
        staged: dict[str, Any] = {tensor: replace(getattr(self, tensor), **changes)}
        return replace(self, **staged)
