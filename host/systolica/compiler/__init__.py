"""The scheduling compiler: operator → schedule → stream commands, and what they will cost."""

from .operators import Conv2d, Gemm, Operator

__all__ = ["Conv2d", "Gemm", "Operator"]
