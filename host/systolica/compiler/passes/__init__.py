"""The compiler's passes. Each has `run`, from one `Compilation` to the next, and `show`."""
