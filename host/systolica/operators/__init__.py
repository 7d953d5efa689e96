"""Operators: whole computations on arrays, built on the public stream API alone."""
