"""A compiled model as freestanding C."""

from .files import export_c

__all__ = ["export_c"]
