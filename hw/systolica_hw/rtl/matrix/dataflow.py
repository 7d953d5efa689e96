"""What the matrix engine asks of a dataflow."""

from amaranth import Shape
from amaranth.lib.wiring import In, Member, Out

from ...spec.config import Config
from ...spec.isa import Matmul
from ...spec.registers import Activity
from ..engine import command_layout
from ..memory.tables import zero_read_port
from ..parts.block import Block, sink
from .operands import b_elements, vector_port
from .update import update_layout

__all__ = ["Dataflow", "outer_ports"]


def outer_ports(config: Config) -> dict[str, Member]:
    """The ports that the engine hands straight to its dataflow."""
    return {
        "commands": sink(command_layout(config, Matmul)),
        "read_a": Out(vector_port(config, config.tile_depth)),
        "read_b": Out(vector_port(config, b_elements(config))),
        "read_zero": Out(zero_read_port(config)),
    }


class Dataflow(Block):
    """An array and all that feeds it: it takes commands, and gives rows of `sums`.

    Each `update` comes `lead` cycles before its `sums`, and never too soon after another of the
    same row. A vector reaches the array `array_delay` cycles after `activity` is `WORKING`, and
    `macs` is its useful work a cycle after. After `halt` rises, no vector starts.
    """

    def __init__(self, config: Config, *, sum_shape: Shape, array_delay: int, lead: int) -> None:
        self._config = config
        self.sum_shape, self.array_delay, self.lead = sum_shape, array_delay, lead
        super().__init__(
            **outer_ports(config),
            halt=In(1),
            update=Out(update_layout(config)),
            sums=Out(sum_shape).array(config.cols),
            activity=Out(Activity),
            macs=Out(range(config.rows * config.cols + 1)),
        )
