"""Generate, simulate and program systolic-array accelerators."""
