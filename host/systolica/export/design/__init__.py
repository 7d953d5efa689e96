"""A generated design, as files in a folder."""

from .design import Design
from .files import generate, write_design

__all__ = ["Design", "generate", "write_design"]
