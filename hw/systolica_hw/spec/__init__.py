"""What hardware and software agree on: configuration, ISA, register map and link."""
