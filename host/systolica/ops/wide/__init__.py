"""A transformer's operators, on *wide* tensors: int32 in main memory, with a row for each token.

The array takes such a row as *digits*: one or two int8 rows, with a scale that the device finds for
that token alone. A product turns digits into a wide row again.
"""

from .append import Append
from .arg_max import WideArgMax
from .embedding import Embedding
from .projection import Projection
from .rotary import Rotary
from .rows import RMSNorm, SplitRows

__all__ = ["Append", "Embedding", "Projection", "RMSNorm", "Rotary", "SplitRows", "WideArgMax"]
