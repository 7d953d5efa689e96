"""The accelerator as a part of a LiteX SoC."""

from importlib.util import find_spec

from systolica_hw.spec.errors import MissingExtraError

if not (find_spec("litex") and find_spec("litedram")):
    raise MissingExtraError("a LiteX SoC", "litex")

from .integration import add_systolica

__all__ = ["add_systolica"]
