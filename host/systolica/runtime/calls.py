"""The calls of the stream API: from views to commands, whatever then becomes of those."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Command, Space

from .driver import Driver
from .lower_matmul import lower_matmul
from .lower_transfer import lower_load, lower_store
from .rescale import Rescale
from .views import Buffer, Tile, View

__all__ = ["Calls"]

_KINDS = {
    None: "a buffer",
    Space.SCRATCHPAD: "a scratchpad tile",
    Space.ACCUMULATOR: "an accumulator tile",
    Space.BIAS: "a bias tile",
    Space.MULTIPLIER: "a multiplier tile",
    Space.SHIFT: "a shift tile",
    Space.B_ZERO: "a zero-point tile",
}


class Calls(ABC):
    """Loads, products and stores on the views of `driver`'s device."""

    def __init__(self, config: Config, driver: Driver | None) -> None:
        self._config = config
        self._owner = driver

    def load(self, tile: Tile, source: Buffer, fill: float = 0) -> None:
        """Copy `source`, which broadcasts, to a tile of its type. Padding becomes `fill`."""
        self._check("the tile", tile, list(Space), writes=True)
        self._check("the source", source, [None])
        self._append(lower_load(self._config, tile, source, fill))

    def matmul(
        self,
        c: Tile,
        a: Tile,
        b: Tile,
        accumulate: bool = False,
        *,
        a_zero: int = 0,
        b_zero: int | Tile = 0,
        diagonal: bool = False,
    ) -> None:
        """Set an accumulator tile `c` to `(a - a_zero) @ (b - b_zero)`, or add that to it.

        `a` is `(*M, *K)`, `c` is `(*M, N)`, and `b` is `(*K, N)` or has its K axes flattened.
        With `config.windows`, one command walks two axes of M and three of K. Sums wrap as int32.

        Each operand is int8 or uint8. `b` is contiguous along N or, with `config.transposer`,
        along K. `b_zero` may be `Channels.b_zero`, with an entry for each column.

        With `diagonal`, column `n` sums only over index `n` of K's last axis, as a depthwise
        convolution does. That axis and N are then equal, and at most `rows` and `cols`.
        """
        self._check("c", c, [Space.ACCUMULATOR], writes=True)
        self._check("a", a, [Space.SCRATCHPAD])
        self._check("b", b, [Space.SCRATCHPAD])
        if isinstance(b_zero, View):
            self._check("b_zero", b_zero, [Space.B_ZERO])
        zeros = a_zero, b_zero
        self._append(lower_matmul(self._config, c, a, b, zeros, bool(accumulate), bool(diagonal)))

    def store(
        self,
        destination: Buffer | Tile,
        tile: Tile,
        bias: Tile | None = None,
        rescale: Rescale | None = None,
    ) -> None:
        """Copy a tile to a buffer or to the scratchpad, skipping the destination's padding.

        Sums can have `bias` added, and then be rescaled to int8, on the way. Both take one
        entry of `Device.channels` for each index of the tile's last axis.
        """
        self._check("the destination", destination, [None, Space.SCRATCHPAD], writes=True)
        self._check("the tile", tile, [Space.SCRATCHPAD, Space.ACCUMULATOR])
        if bias is not None:
            self._check("bias", bias, [Space.BIAS])
        if rescale is not None:
            if not isinstance(rescale, Rescale):
                raise InputError(f"rescale must be a Rescale, not {type(rescale).__name__}")
            self._check("rescale.multiplier", rescale.multiplier, [Space.MULTIPLIER])
            self._check("rescale.shift", rescale.shift, [Space.SHIFT])
        self._append(lower_store(self._config, destination, tile, bias, rescale))

    @abstractmethod
    def _append(self, commands: Iterable[Command]) -> None:
        """Take the commands of one call."""

    def _check(
        self, name: str, view: object, spaces: Iterable[Space | None], *, writes: bool = False
    ) -> None:
        """Raise unless `view` is a usable view of one of `spaces`, where `None` is main memory."""
        if not isinstance(view, View) or view._storage.space not in spaces:
            wanted = " or ".join(_KINDS[space] for space in spaces)
            given = repr(view) if isinstance(view, View) else type(view).__name__
            raise InputError(f"{name} must be {wanted}, not {given}")
        view._check(name, self._owner, writes=writes)
