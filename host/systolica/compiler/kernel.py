"""A kernel: the commands of one node, on each core that it uses."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from systolica_hw.spec.memory_model import MemoryModel

from .builder import Instruction
from .cost.replay import Prediction
from .cost.usage import Usage
from .site import Site

__all__ = ["Kernel", "LazyKernel", "Step"]

Step = Sequence[Sequence[Instruction]]
"""Some commands for each core."""


class Kernel:
    """Commands that have been emitted. `title` says how they were chosen."""

    def __init__(self, programs: Step, title: str = "") -> None:
        self.programs, self.title = programs, title

    @property
    def cores(self) -> int:
        """How many it uses, from core 0."""
        return len(self.programs)

    def __str__(self) -> str:
        counts = " + ".join(f"{len(program):,}" for program in self.programs)
        return f"{counts} commands\n{self.title}".rstrip()


class LazyKernel(ABC):
    """A kernel whose tiles are allocated, but whose commands may be too many to hold."""

    site: Site
    """That whose cores hold its tiles."""
    cores: int
    """How many it uses, from core 0."""
    length: int
    """Roughly how many steps it has."""
    most_emitted = 4096
    """With more steps it is emitted as it runs, and gains nothing from overlapping neighbours."""

    @abstractmethod
    def steps(self) -> Iterator[Step]:
        """Emit its commands, anew at each call."""

    @abstractmethod
    def predict(self, memory: MemoryModel, serial: bool) -> Prediction:
        """Its cost on an idle device, from a sample of its commands."""

    @abstractmethod
    def usage(self, memory: MemoryModel) -> Usage:
        """That of its commands, from a sample of them."""

    @property
    def is_sampled_truly(self) -> bool:
        """Whether `predict` and `usage` sample the very commands that it emits."""
        return True

    def emitted(self) -> Kernel:
        """All its commands."""
        programs: list[list[Instruction]] = [[] for _ in range(self.cores)]
        for step in self.steps():
            for program, instructions in zip(programs, step, strict=True):
                program += instructions
        return Kernel(programs, str(self))
