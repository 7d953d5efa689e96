"""A board's first power-up: checks that go from its line to its array, and explain a failure."""

from .checks import Check, SelfTest, selftest

__all__ = ["Check", "SelfTest", "selftest"]
