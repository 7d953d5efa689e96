"""Readers of the files in which users describe their networks."""
