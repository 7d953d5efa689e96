"""Where every cycle went, from a waveform alone."""

from typing import TYPE_CHECKING

from systolica_hw.support.lazy import forwarding

if TYPE_CHECKING:
    from .exports import *  # noqa: F403
else:
    __getattr__, __dir__ = forwarding(__name__)
