"""The matrix product: shapes → plan → steps → stream commands. Only the last touches a device."""

from .operator import check_matmul, matmul

__all__ = ["check_matmul", "matmul"]
