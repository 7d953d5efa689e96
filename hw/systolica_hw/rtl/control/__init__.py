"""Registers, and the way of a command: fetch → decode → dispatch → queue."""
