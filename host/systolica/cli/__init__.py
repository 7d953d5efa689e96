"""The command line. It parses, calls the library and prints.

Each subcommand is a module with one function, which `app` imports when it is wanted. Those
functions import the library when they are called, so that `--help` does not wait for NumPy or
pydantic. They let its errors pass, and `errors` turns those into a message and an exit status.
"""

from .app import main

__all__ = ["main"]
