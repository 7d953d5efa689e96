"""The parts of `graphs.py`: drawing configurations and graphs, and trying one on the other."""
