"""The shape of an on-chip memory, and the rounding of sizes."""

from dataclasses import dataclass

__all__ = ["Geometry", "ceil_div", "ceil_pow2", "floor_pow2", "round_up"]


def ceil_div(value: int, divisor: int) -> int:
    """The quotient, rounded up."""
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    """The least multiple that is at least `value`."""
    return value + -value % multiple


def ceil_pow2(value: int) -> int:
    """The smallest power of two that is at least `value`."""
    return 1 << (value - 1).bit_length()


def floor_pow2(value: int) -> int:
    """The largest power of two that is at most `value`, or 0 for 0."""
    return (1 << value.bit_length()) >> 1


@dataclass(frozen=True)
class Geometry:
    """`rows` rows of `row_bytes` each, cut into at most `max_banks` banks of consecutive rows.

    A bank is chosen by the top bits of the row number, so where `rows` is not a power of two the
    last bank is shorter, and there may be fewer than `max_banks`.
    """

    rows: int
    row_bytes: int
    max_banks: int = 1

    @property
    def size(self) -> int:
        """The capacity in bytes."""
        return self.rows * self.row_bytes

    @property
    def row_bits(self) -> int:
        """The width of a row number."""
        return (self.rows - 1).bit_length()

    @property
    def bank_rows(self) -> int:
        """The rows in every bank but the last: a power of two."""
        return ceil_pow2(ceil_div(self.rows, self.max_banks))

    def bank_at(self, address: int) -> int:
        """The bank that holds a byte."""
        return address // self.row_bytes // self.bank_rows

    @property
    def banks(self) -> tuple[range, ...]:
        """The row numbers in each bank."""
        starts = range(0, self.rows, self.bank_rows)
        return tuple(range(start, min(start + self.bank_rows, self.rows)) for start in starts)
