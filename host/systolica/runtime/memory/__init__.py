"""Allocation in a device's memories, and NumPy-style views of what is allocated."""
