"""What passes the stream ports between a chip and one of its neighbours."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from systolica_hw.spec.packets import HEADER_BITS

from .sampler import Sampler
from .steps import Flags

__all__ = ["PortProbes"]


@dataclass(frozen=True, kw_only=True)
class PortProbes:
    """Both directions of one side of a chip."""

    offered: Flags
    """The chip has a beat for the link."""
    sent: Flags
    """The link takes it."""
    received: Flags
    """The chip takes a beat from the link."""
    opens: Flags
    """That beat is the first of a packet."""
    headers: list[int]
    """The header of each such beat."""

    @classmethod
    def read(cls, sampler: Sampler, side: str, reset: Flags) -> Self | None:
        """Those of a side, unless its link is never up."""
        if not (up := sampler.flags(f"{side}_up") & ~reset).any():
            return None
        offered = sampler.flags(f"m_axis_{side}_tvalid") & ~reset
        received = sampler.flags(f"s_axis_{side}_tvalid", f"s_axis_{side}_tready") & ~reset
        # A link that goes down loses the rest of its packet.
        ends = np.flatnonzero(received & sampler.flags(f"s_axis_{side}_tlast") | ~up)
        beats = np.flatnonzero(received)
        firsts = beats[np.diff(np.searchsorted(ends, beats), prepend=-1) > 0]
        opens = np.zeros_like(received)
        opens[firsts] = True
        modulus = 1 << sum(HEADER_BITS.values())
        return cls(
            offered=offered,
            sent=offered & sampler.flags(f"m_axis_{side}_tready"),
            received=received,
            opens=opens,
            headers=[(x or 0) % modulus for x in sampler.words(f"s_axis_{side}_tdata", firsts)],
        )
