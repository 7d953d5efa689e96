"""The operators of a graph, such as `Conv` and `Add`, and what is needed to write another."""

from typing import TYPE_CHECKING

from systolica_hw.support.lazy import forwarding

# Imported at once, since the module of the same name would otherwise hide it.
from .fixed_point import fixed_point as fixed_point

if TYPE_CHECKING:
    from .exports import *  # noqa: F403
else:
    __getattr__, __dir__ = forwarding(__name__)
