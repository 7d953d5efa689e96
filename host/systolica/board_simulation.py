"""Released names, which now live in `systolica.boards.simulation`."""

from .boards.simulation import Design, Noise, SimulatedBoard

__all__ = ["Design", "Noise", "SimulatedBoard"]
