"""What `systolica generate` writes: Verilog, a C header and the reference."""
