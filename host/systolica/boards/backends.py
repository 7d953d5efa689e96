"""The backends that are boards, `serial:PORT` and `uio:DEVICE`, and the settings that they fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeGuard, cast

from systolica_fpga.bridge.description import Description
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import ConfigError, InputError
from systolica_hw.spec.link import Link
from systolica_hw.spec.memory_model import MemoryModel

from ..errors import CapacityError
from ..runtime.control.diagnosis import as_built, check_identity
from ..runtime.settings import ConfigLike, as_config, as_memory, differences
from .linux.mapped import MappedLink

if TYPE_CHECKING:
    from systolica_fpga.serial_link import SerialLink

__all__ = ["BoardMemory", "advising", "is_board", "link_settings", "open_board", "settings_for"]


@dataclass(frozen=True)
class BoardMemory(MemoryModel):
    """A board's real memory, which the host reaches only through a slow line.

    Its size is the board's. For predictions, its timing is taken to be the default model's.
    """


@contextmanager
def advising(memory: MemoryModel) -> Iterator[None]:
    """On a board, add the remedy to a refusal for want of hardware or of main memory."""
    try:
        yield
    except InputError as error:
        text = str(error)
        if isinstance(error, CapacityError) and "main memory" in text:
            remedy = "A board's memory is fixed: take a smaller workload, or a larger board."
        else:
            remedy = (
                "A board's configuration is fixed by its bitstream: make another with `systolica "
                "build BOARD --set KEY=VALUE`, where `--model MODEL` checks it first. "
                "`build ulx3s --config ulx3s-networks` has every part that a model can need."
            )
        about_hardware = isinstance(error, CapacityError) or " = " in text
        if isinstance(memory, BoardMemory) and about_hardware and remedy not in text:
            error.args = (f"{text}\n{remedy}",)
        raise


def is_board(backend: object) -> TypeGuard[str]:
    """Whether a backend names a board's serial port or a UIO device."""
    return isinstance(backend, str) and backend.startswith(("serial:", "uio:"))


def open_board(backend: str) -> "SerialLink | MappedLink":
    """The link to the board that a backend names."""
    kind, _, place = backend.partition(":")
    if kind == "uio":
        from .linux.uio import UioLink

        return UioLink.parse(place)

    from systolica_fpga.serial_link import SerialLink

    return SerialLink.parse(place)


def settings_for(
    backend: object, config: ConfigLike, memory: MemoryModel | None
) -> tuple[Config, MemoryModel]:
    """The configuration and memory that a `Device` would have. A board is asked for its own."""
    if not is_board(backend):
        return link_settings(backend, config, memory)
    with open_board(backend) as link:
        return link_settings(link, config, memory)


def link_settings(
    link: object, config: ConfigLike, memory: MemoryModel | None
) -> tuple[Config, MemoryModel]:
    """Those given, completed by what a board's link knows, with which they must agree."""
    memory = as_memory(memory)
    if isinstance(link, MappedLink):
        check_identity(link, config := as_config(config))
        return as_built(link, config), _buffer_memory(link.memory, memory)
    if isinstance(board := getattr(link, "description", None), Description):
        config, memory = _described_settings(board, config, memory)
        # A description leaves out an automatic key, as one from before that key does.
        return as_built(cast(Link, link), config), memory
    return as_config(config), memory


def _buffer_memory(buffer: range, given: MemoryModel) -> MemoryModel:
    """A DMA buffer's addresses, with the timing that the user expects of it."""
    own = replace(given, base=buffer.start, size=buffer.stop - buffer.start)
    if given not in (own, replace(given, base=0, size=None)):
        raise InputError("main memory is the DMA buffer, whose base and size cannot be set")
    return own


def _described_settings(
    board: Description, config: ConfigLike, memory: MemoryModel
) -> tuple[Config, MemoryModel]:
    if config is not None and (given := as_config(config)).id != board.config.id:
        raise ConfigError(
            f"the board was built with another configuration: {differences(board.config, given)}. "
            "Give none, and the board's own is used."
        )
    own = BoardMemory(seed=memory.seed, size=board.memory_bytes)
    if memory not in (own, MemoryModel(seed=memory.seed)):
        raise InputError("a board has a real memory, whose timing and size cannot be set")
    return board.config if config is None else given, own
