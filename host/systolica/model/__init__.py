"""A NumPy model of the instruction set: the oracle for the RTL, with which it shares no code."""
