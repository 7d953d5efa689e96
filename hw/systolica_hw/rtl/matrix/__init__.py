"""The matrix engine: tile walker → feeders → systolic array → accumulator update."""
