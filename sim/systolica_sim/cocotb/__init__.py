"""The generated Verilog under cocotb, in Icarus or Verilator.

`link` and `memory` work inside a simulator. `runner` and `process_link` start one.
"""

from systolica_hw.support.extras import require_extra

require_extra("simulating under cocotb", "sim", "cocotb", "cocotbext", "find_libpython")
