"""The generated Verilog under cocotb, in Icarus or Verilator.

`link` and `memory` work inside a simulator. `runner` and `process_link` start one.
"""
