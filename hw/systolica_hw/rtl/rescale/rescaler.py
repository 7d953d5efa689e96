"""The 32-bit RESCALE of TOSA 1.0, in a row of lanes."""

from typing import Any

from amaranth import C, Cat, Module, signed, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...spec.config import Config
from ...spec.isa import TABLES, Engine, Space
from ..memory.banked import read_latency
from ..memory.scratchpad import scratchpad_latency
from ..parts.block import Block, source
from ..parts.lanes import select
from ..parts.multiplier import Multiplier
from ..parts.pipeline import delayed, taps, wire
from ..parts.stage import Stage
from ..parts.streams import fired
from .rounding import ROUNDING, rounded, rounding_cycles

__all__ = ["Rescaler", "lanes_port", "rescale_latency", "rescaler_port", "turn_lead"]

_INT32 = signed(32)
_OPERANDS = {"value": _INT32, "multiplier": _INT32, "shift": unsigned(TABLES[Space.SHIFT])}


def lanes_port(config: Config, client: Engine) -> wiring.Signature:
    """A client's side of the lanes. `result` follows the rest by `rescale_latency`."""
    lanes = _lanes(config, client)
    return wiring.Signature(
        {
            **{name: Out(shape).array(lanes) for name, shape in _OPERANDS.items()},
            "rounding": Out(ROUNDING),
            "result": In(_INT32).array(lanes),
        }
    )


def rescaler_port(config: Config, client: Engine) -> wiring.Signature:
    """A client's side of the `Rescaler`. It takes a `turn` at the `lanes` as it reads its memory.

    Its operands are due `turn_lead` cycles later.
    """
    return wiring.Signature({"turn": source(0), "lanes": Out(lanes_port(config, client))})


def turn_lead(config: Config, client: Engine) -> int:
    """Cycles from a client's turn to its operands.

    A store adds a bias to its sums. The vector engine widens its elements, shifts them and combines
    them, and four of its stages settle.
    """
    if client is Engine.VECTOR:
        return scratchpad_latency(config) + 2 + 4 * config.settle_cycles
    return read_latency(config.accumulator, config.ram_latency) + 1


def _lanes(config: Config, client: Engine) -> int:
    return (
        config.vector_group if client is Engine.VECTOR else min(config.rescale_group, config.cols)
    )


def rescale_latency(config: Config) -> int:
    """Cycles from operands to their result: a register, the product, the nudge and the rounding."""
    return 1 + _product_cycles(config) + 1 + rounding_cycles(config)


def _product_cycles(config: Config) -> int:
    """A 32-bit product takes one stage more than a PE's, to add up its parts."""
    return config.multiplier_latency + 1


class Rescaler(Block):
    """Each lane gives `clamp(round(value × multiplier / 2**shift) + zero_point)`, every cycle.

    Ties round up; with `double_round` and a shift above 31, 2**30 is first added away from zero.
    It never stalls and never overflows. Lanes that only stores use have a multiplier without a
    sign, and an int8 result.

    A cycle serves one client. The vector engine asks earlier, so a store may find its cycle taken.
    The vector engine is then refused in the next cycle, and the two end up with equal shares.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            store=In(rescaler_port(config, Engine.STORE)),
            vector=In(rescaler_port(config, Engine.VECTOR)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for_store, for_vector = self._arbitrate(m)
        ports = [port for port in (self.store.lanes, self.vector.lanes) if port.result]

        def chosen(*choices: Any) -> Any:
            """The store's or the vector engine's, unless only one of them has a choice."""
            return select(for_vector, choices)

        rounding = wire(m, chosen(*(port.rounding.as_value() for port in ports)), "rounding")
        stage = Stage(m, for_store | for_vector, ROUNDING(rounding))
        for lane in range(max(len(port.result) for port in ports)):
            users = [port for port in ports if lane < len(port.result)]
            value, factor, shift = (
                chosen(*(getattr(port, name)[lane] for port in users)) for name in _OPERANDS
            )
            bits = _INT32.width
            if lane >= self._config.vector_group:
                factor, bits = factor[: TABLES[Space.MULTIPLIER]], 8
            result = self._lane(m, stage, value, factor, shift, bits, f"lane{lane}")
            m.d.comb += [port.result[lane].eq(result) for port in users]
        return m

    def _arbitrate(self, m: Module) -> tuple[Any, Any]:
        """Grant turns, and return whether each client's operands are due."""
        config, store, vector = self._config, self.store.turn, self.vector.turn
        store_lead, vector_lead = turn_lead(config, Engine.STORE), turn_lead(config, Engine.VECTOR)
        for_store = delayed(m, fired(store), store_lead, name="store_turn", reset=True)
        if not config.vector_group:
            m.d.comb += store.ready.eq(1)
            return for_store, C(0, 1)

        turns = taps(m, fired(vector), vector_lead, name="vector_turn", reset=True)
        refused = delayed(m, store.valid & ~store.ready, 1, name="refused", reset=True)
        m.d.comb += [store.ready.eq(~turns[vector_lead - store_lead]), vector.ready.eq(~refused)]
        return for_store, turns[-1]

    def _lane(
        self, m: Module, stage: Stage, value: Any, factor: Any, shift: Any, bits: int, name: str
    ) -> Any:
        cycles = _product_cycles(self._config)
        value, factor = stage.keep(value, f"{name}_value"), stage.keep(factor, f"{name}_factor")
        shift, stage = stage.keep(shift, f"{name}_shift", 1 + cycles), stage.next

        multiplier = Multiplier(value.shape(), factor.shape(), latency=cycles)
        m.submodules[f"{name}_multiplier"] = multiplier
        m.d.comb += [multiplier.a.eq(value), multiplier.b.eq(factor)]
        product, stage = multiplier.product, stage.after(cycles)

        twice = stage["double_round"] & (shift > 31)
        nudged = product + Cat(twice, twice & product[-1]).as_signed().shift_left(30)
        nudged = stage.keep(nudged[: len(product)].as_signed(), f"{name}_nudged")
        shift = stage.keep(shift, f"{name}_shift")
        return rounded(self._config, stage.next, nudged, shift, bits=bits, name=name)
