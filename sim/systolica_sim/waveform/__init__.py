"""Decoding a VCD or FST waveform into an accelerator's signals, cycle by cycle."""

from .file import TraceError
from .probes import EngineProbes, Probes, read_probes
from .steps import Steps

__all__ = ["EngineProbes", "Probes", "Steps", "TraceError", "read_probes"]
