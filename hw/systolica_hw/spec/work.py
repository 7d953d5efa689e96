"""How much of a command's work is useful, as the `MACS` counter counts it."""

import math
from collections import Counter

from .config import Config
from .isa import Matmul
from .sliding import filtered_columns

__all__ = ["useful_macs"]


def useful_macs(command: Matmul, config: Config) -> int:
    """The products that a command sums."""
    if command.sliding:
        columns = filtered_columns(command, config)
        return math.prod((*command.m, command.strips, *command.window, columns))
    pairs = command.k[0] * command.n
    if command.diagonal:
        lanes = Counter(j % config.rows for j in range(command.k[0]))
        pairs = sum(lanes[column % config.cols] for column in range(command.n))
    return math.prod((*command.m, *command.k[1:], pairs))
