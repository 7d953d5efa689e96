"""Making sure of a simulator before a command builds anything for it."""

from systolica_hw.spec.errors import InputError

__all__ = ["require_simulator"]


def require_simulator(name: str) -> None:
    """Find or install what a backend or a `--sim` name runs on, if anything.

    A simulator that cannot be had is bad input, unlike one that fails later. As this may start a
    download, call it after every other check.
    """
    from systolica_sim.errors import ToolError
    from systolica_sim.toolchain import ICARUS, VERILATOR, find

    if tool := {"verilator": VERILATOR, "icarus": ICARUS}.get(name.removeprefix("cocotb-")):
        try:
            find(tool)
        except ToolError as error:
            raise InputError(str(error)) from error
