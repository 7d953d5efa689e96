"""Simulators for the generated Verilog."""
