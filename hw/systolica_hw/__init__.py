"""The accelerator: its specification (`spec`), its RTL (`rtl`) and their export (`export`).

Importing this package or `spec` does not import Amaranth.
"""
