"""The regression of a whole device: random programs, compared with the NumPy model."""
