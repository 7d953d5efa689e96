"""Recording a simulation as a waveform."""

from .request import Trace

__all__ = ["Trace"]
