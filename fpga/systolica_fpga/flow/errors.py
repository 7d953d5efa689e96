"""How a build fails."""

from systolica_hw.spec.errors import Error

from .report import Build

__all__ = ["BuildError", "FitError", "TimingError"]


class BuildError(Error):
    """A tool failed, or the design cannot work on the board."""


class FitError(BuildError):
    """The design needs more of something than the FPGA has."""


class TimingError(BuildError):
    """The routed design is slower than its clock."""

    build: Build
    """The report, whose bitstream exists but is not to be trusted."""
