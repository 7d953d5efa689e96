"""The fast simulator: Verilator's model and a C++ memory, loaded into this process."""

from .link import VerilatorLink

__all__ = ["VerilatorLink"]
