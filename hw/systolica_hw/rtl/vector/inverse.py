"""The one unit for reciprocals and inverse square roots, which interpolates between knots."""

from itertools import pairwise
from typing import Any

from amaranth import C, Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.memory import Memory

from ...spec.config import Config
from ...spec.isa import Operation
from ...spec.knots import FRACTION_BITS, KNOT_BITS, KNOTS, SEGMENT_BITS
from ..parts.multiplier import side_product
from ..parts.stage import Stage
from ..rescale.rounding import rounded
from .operands import INT32

__all__ = ["inverse"]

_LONGEST_SHIFT = 63

_TOP = 30
"""The highest bit of a positive int32."""

_POINT = _LONGEST_SHIFT - 2
"""Where 1 lies in a result: low enough for the longest shift to round it to nothing."""

_SEGMENT = data.StructLayout({"height": KNOT_BITS + 1, "drop": KNOT_BITS - SEGMENT_BITS})


def inverse(m: Module, config: Config, stage: Stage, a: Any) -> Any:
    """The rounded and clamped result, as late as that of the lanes which multiply."""
    settle, multiplying = config.settle_cycles, config.multiplier_latency - 1
    a, stage = stage.keep(Mux(a > 0, a[: _TOP + 1], 1), "positive", settle), stage.after(settle)
    zeros = Signal(range(_TOP + 1))
    for bit, value in enumerate(a):
        with m.If(value):
            m.d.comb += zeros.eq(_TOP - bit)
    a, zeros, stage = stage.keep(a, "argument"), stage.keep(zeros, "zeros"), stage.next

    root, exponent = stage["operation"] == Operation.RSQRT, (_TOP - zeros)[: len(zeros)]
    place = (a << zeros)[_TOP - SEGMENT_BITS - FRACTION_BITS : _TOP]
    row = stage.keep(Cat(place[FRACTION_BITS:], Mux(root, exponent[0], 2)), "segment")
    fraction = stage.keep(place[:FRACTION_BITS], "fraction", 2 + settle)
    places = _POINT + Mux(root, exponent[1:], exponent) - stage["shift"]
    places, stage = stage.keep(places, "inverse_shift"), stage.next

    segments = [
        {"height": left, "drop": left - right} for curve in KNOTS for left, right in pairwise(curve)
    ]
    rom: Any = Memory(shape=_SEGMENT, depth=len(segments), init=segments)
    m.submodules.knots = rom
    read = rom.read_port()
    m.d.comb += [read.addr.eq(row), read.en.eq(stage.valid)]
    places = Mux(places < 0, 0, Mux(places > _LONGEST_SHIFT, _LONGEST_SHIFT, places))
    places = stage.keep(places[:6], "inverse_places", 2 + settle + multiplying)
    segment, stage = stage.next.keep(read.data, "knots", settle), stage.after(1 + settle)

    drop = side_product(m, config, segment.drop, fraction, name="drop")[FRACTION_BITS:]
    height, stage = stage.keep(segment.height, "height", multiplying), stage.after(multiplying)
    height = stage.keep((height - drop)[: len(height)], "interpolated")
    number = Cat(C(0, _POINT - KNOT_BITS), height, C(0, 2)).as_signed()
    return rounded(config, stage.next, number, places, bits=INT32.width, name="inverse")
