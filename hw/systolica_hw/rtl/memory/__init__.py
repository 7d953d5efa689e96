"""The on-chip memories: scratchpad, accumulator and per-channel tables."""
