"""The number formats that an array can multiply."""

from dataclasses import dataclass

from .geometry import ceil_div

__all__ = ["FORMATS", "NumberFormat"]


@dataclass(frozen=True)
class NumberFormat:
    """Operands and their sums, under NumPy's and ml_dtypes' names."""

    name: str
    bits: int
    sum_name: str = "int32"
    exponent_bits: int = 0
    """0 for a two's-complement integer."""
    infinities: bool = True
    """Without them the top exponent holds numbers too, and NaN is the pattern of all ones."""

    @property
    def is_float(self) -> bool:
        return self.exponent_bits > 0

    @property
    def fraction_bits(self) -> int:
        """Of a float: the bits below its exponent."""
        return self.bits - 1 - self.exponent_bits

    @property
    def sum_bytes(self) -> int:
        """The size of one accumulator element."""
        return 8 if self.sum_name == "int64" else 4

    def bytes(self, elements: int) -> int:
        """What a row of elements takes. Of two in one byte, the first is in the low bits."""
        return ceil_div(elements * self.bits, 8)


FORMATS = {
    each.name: each
    for each in (
        NumberFormat("int8", 8),
        NumberFormat("int4", 4),
        NumberFormat("int16", 16, "int64"),
        NumberFormat("bfloat16", 16, "float32", exponent_bits=8),
        NumberFormat("float8_e4m3fn", 8, "float32", exponent_bits=4, infinities=False),
        NumberFormat("float8_e5m2", 8, "float32", exponent_bits=5),
    )
}
"""By the value of the `dtype` key."""
