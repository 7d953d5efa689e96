"""What an exploration is asked for, checked before any work starts."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Literal, get_args

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from .costs import Budget, cost_name, size_costs
from .sweep import Sweep

__all__ = ["Extent", "Goals"]

Extent = Literal["front", "all", "none"]
"""Which points are run on the RTL."""

_AREA_COSTS = ("luts", "dsps", "ram_blocks")


class Goals:
    """The arguments are those of `explore`."""

    def __init__(
        self,
        sweep: Sweep,
        *,
        measure: Extent,
        area: str | None,
        board: str | None,
        budget: Mapping[str, object],
        costs: Iterable[str],
        host_share: float | None,
    ) -> None:
        if measure not in get_args(Extent):
            raise InputError(f"measure = {measure!r} is not allowed: choose front, all or none")
        real = isinstance(host_share, numbers.Real)
        if host_share is not None and not (real and 0 <= host_share <= 1):
            raise InputError(
                f"the host's share must be from 0 to 1, such as 0.2, not {host_share!r}"
            )
        self.sweep, self.measure, self.host_share = sweep, measure, host_share
        self.target = area if area is None else _target(area)
        self.board: str | None = None
        self.preset: Config | None = None
        """The board's configuration."""
        limits = list(budget.items())
        if board is not None:
            limits += self._choose_board(board).items()
        synthesising = self.target is not None
        self.budget = Budget(limits, area=synthesising)
        named = [cost_name(name, "count as a cost", area=synthesising) for name in costs]
        usual = _AREA_COSTS if synthesising else size_costs(sweep)
        self.costs = tuple(dict.fromkeys(named)) or usual
        """What the front weighs against cycles."""

    def _choose_board(self, name: str) -> dict[str, int]:
        """Take the target and the preset from a board, and return its capacity."""
        from systolica_fpga.boards import find_board

        board = find_board(name)
        if self.target not in (None, board.target):
            raise InputError(f"{board.name} has an {board.target}, not an {self.target}")
        self.board, self.target, self.preset = board.name, board.target, board.config
        return asdict(board.capacity)


def _target(name: str) -> str:
    from systolica_fpga.vendor import find_family

    return find_family(name).name
