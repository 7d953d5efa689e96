"""Area and Fmax in standard cells: a Liberty file → Yosys → a netlist, measured and timed."""
