"""The root of every error that Systolica raises."""

__all__ = ["ConfigError", "Error", "InputError"]


class Error(Exception):
    """Base of every error that Systolica raises."""


class InputError(Error, ValueError):
    """What the caller supplied cannot be used. Nothing was run."""


class ConfigError(InputError):
    """A configuration key is unknown, or its value is not allowed."""
