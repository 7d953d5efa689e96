"""Calls on views, as the fewest commands that a configuration can run."""
