"""Zero points, corrected beside the array so that its PEs stay 8 × 8.

Over a tile's valid k, `Σ (a − za)(b − zb) = Σ ab − za·Σ b − zb·Σ (a − za)`. The array forms the
first term. The others are formed from what enters it, and wait in a queue until its sums leave.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ...memory.banked import read_latency
from ...memory.scratchpad import scratchpad_latency
from ...memory.tables import zero_read_port
from ...numbers.arithmetic import arithmetic
from ...parts.block import Block
from ...parts.lanes import split
from ...parts.multiplier import side_product
from ...parts.pipeline import delayed, taps, wire
from ...parts.streams import stored_tag
from ..operands import as_signed, each_equal, lane_layout
from ..tiles import zeros_layout
from .pe import partial_sum_shape

__all__ = ["Corrector", "correction_cycles"]

_FAN_IN = 4


def correction_cycles(config: Config) -> int:
    """How much later sums leave the corrector than they leave the array."""
    return config.handover_cycles if config.zero_points else 0


class Corrector(Block):
    """Watches the array's operands, and gives its `sums` with the zero points' terms taken off.

    `zeros` comes with a vector's read, the scratchpad's latency before `inputs`. `first` marks the
    first `weights` of a tile, and `a_zero` is that tile's. `swap` is the array's. It never stalls.
    With `offset`, the array's inputs are 128 more than `inputs`, and so is their zero point.
    """

    def __init__(self, config: Config, *, offset: bool) -> None:
        self._config, self._offset = config, offset
        levels = next(level for level in range(config.rows) if _FAN_IN**level >= config.rows)
        # Summing a vector is about as slow as a product, so it has stages only if products do.
        self._staged = int(config.multiplier_latency > 1)
        self._summing = 1 + levels * self._staged
        self._formed = self._summing + config.multiplier_latency - 1
        """The cycles from a vector to its terms. The queue is the multiplier's last stage."""
        super().__init__(
            zeros=In(zeros_layout(config)),
            table=Out(zero_read_port(config)),
            inputs=In(lane_layout(config)).array(config.rows),
            weights=In(lane_layout(config)).array(config.cols),
            first=In(1),
            a_zero=In(signed(8)),
            swap=In(1),
            sums=In(partial_sum_shape(config)).array(config.cols),
            corrected=Out(partial_sum_shape(config)).array(config.cols),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, arrival = self._config, scratchpad_latency(self._config)
        zeros = taps(m, self.zeros, arrival + self._summing, name="zeros")
        now, answered = zeros[-1], zeros[-1 - config.settle_cycles]
        asking = zeros[-1 - config.settle_cycles - read_latency(config.table, config.ram_latency)]
        m.d.comb += self.table.request.valid.eq(asking.b_zero_table)
        m.d.comb += self.table.request.payload.eq(asking.table_row)

        row_sums = self._row_sums(m, zeros[arrival], now)
        terms = []
        for col, by_a in enumerate(self._column_terms(m)):
            b_zero = Mux(answered.b_zero_table, split(self.table.data, 8)[col], answered.b_zero)
            b_zero = wire(m, as_signed(b_zero, answered.b_unsigned), f"b_zero{col}")
            b_zero = delayed(m, b_zero, config.settle_cycles, name=f"b_zero{col}")
            terms.append(by_a + side_product(m, config, b_zero, row_sums[col], name=f"by_b{col}"))

        for col, term in enumerate(self._queued(m, terms)):
            total = (self.sums[col] - term)[: len(term)].as_signed()
            late = delayed(m, total, correction_cycles(config), name=f"corrected{col}")
            m.d.comb += self.corrected[col].eq(late)
        return m

    def _row_sums(self, m: Module, entering: Any, now: Any) -> list[Any]:
        """For each column, the sum of the inputs that it meets, less their zero point."""
        config, staged = self._config, self._staged
        a_zero = wire(m, as_signed(entering.a_zero, entering.a_unsigned), "a_zero")
        centred = []
        for row, each in enumerate(self.inputs):
            value = wire(m, Mux(each.valid, each.value - a_zero, 0), f"centred{row}")
            centred.append(delayed(m, value, staged, name=f"centred{row}"))
        total = delayed(m, _adder_tree(m, centred, staged), 1 - staged, name="row_sum")
        if config.has("depthwise"):
            # A filter's weights have no zero point.
            total = wire(m, Mux(now.sliding, 0, total), "plain_sum")
        if not config.windows:
            return [total] * config.cols
        # On the diagonal, a column meets only the input of its own row.
        cycles = self._summing - staged
        owns = [delayed(m, x, cycles, name=f"own{n}") for n, x in enumerate(centred[: config.cols])]
        owns += [0] * (config.cols - len(owns))
        return [wire(m, Mux(now.diagonal, own, total), f"row_sum{n}") for n, own in enumerate(owns)]

    def _column_terms(self, m: Module) -> list[Signal]:
        """`za·Σ b` for each column's weights in use. It is summed as they load, and swaps too."""
        config, late = self._config, self._formed - 1
        shape = arithmetic(config, unsigned_a=self._offset).partial_sum(config.rows)
        a_zero = (
            wire(m, self.a_zero.as_unsigned() ^ 128, "offset_zero") if self._offset else self.a_zero
        )
        # Spare stages go first, since the multipliers may lie far from the weights.
        spare = self._summing - 1
        a_zero = delayed(m, a_zero, spare, name="tile_zero")
        first, swap = delayed(m, Cat(self.first, self.swap), late, name="controls")
        terms = []
        for col, weight in enumerate(self.weights):
            upcoming = Signal(shape, name=f"upcoming{col}", reset_less=True)
            in_use = Signal(shape, name=f"column_term{col}", reset_less=True)
            # A weight is zero unless it is being loaded.
            factor = delayed(m, weight.value, spare, name=f"weight{col}")
            product = side_product(m, config, a_zero, factor, name=f"by_a{col}")
            m.d.sync += upcoming.eq(Mux(first, 0, upcoming) + product)
            m.d.sync += in_use.eq(Mux(swap, upcoming, in_use))
            terms.append(in_use)
        return terms

    def _queued(self, m: Module, terms: list[Any]) -> Any:
        """Each vector's terms, in the cycle of its sums."""
        config = self._config
        formed: Any = Signal(
            data.ArrayLayout(partial_sum_shape(config), config.cols), name="formed"
        )
        m.d.comb += each_equal(list(formed), terms)
        valid = delayed(m, self.inputs[0].valid, self._formed, name="forming", reset=True)
        return stored_tag(m, valid, formed, config.array_latency - self._formed, name="terms")[1]


def _adder_tree(m: Module, terms: list[Any], level_cycles: int) -> Any:
    while len(terms) > 1:
        groups = [terms[start : start + _FAN_IN] for start in range(0, len(terms), _FAN_IN)]
        terms = [
            delayed(m, _sum(group), level_cycles, name=f"sum_of_{len(terms)}_{n}")
            for n, group in enumerate(groups)
        ]
    return terms[0]


def _sum(terms: list[Any]) -> Any:
    """No wider than it can grow."""
    width = max(map(len, terms)) + (len(terms) - 1).bit_length()
    return sum(terms[1:], terms[0])[:width].as_signed()
