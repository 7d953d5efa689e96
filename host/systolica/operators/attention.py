"""Released names, which now live in `systolica.ops.attention`."""

from ..ops.attention import Problem as Attention
from ..ops.attention import Scales

__all__ = ["Attention", "Scales"]
