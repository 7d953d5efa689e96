"""The `serial:PORT` backend: a board, which brings its own configuration and memory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

from systolica_fpga.bridge.description import Description
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import ConfigError, InputError
from systolica_hw.spec.memory_model import MemoryModel

from ..runtime.settings import ConfigLike, as_config, as_memory, differences

if TYPE_CHECKING:
    from systolica_fpga.serial_link import SerialLink

__all__ = ["BoardMemory", "is_board", "link_settings", "open_board", "settings_for"]

_PREFIX = "serial:"


@dataclass(frozen=True)
class BoardMemory(MemoryModel):
    """A board's real memory, which the host reaches only through a slow line.

    Its size is the board's. For predictions, its timing is taken to be the default model's.
    """


def is_board(backend: object) -> TypeGuard[str]:
    """Whether a backend is the name of a board's port."""
    return isinstance(backend, str) and backend.startswith(_PREFIX)


def open_board(backend: str) -> "SerialLink":
    """The link to the board that a backend names."""
    from systolica_fpga.serial_link import SerialLink

    return SerialLink.parse(backend.removeprefix(_PREFIX))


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
    """Those given, unless the link has a board's description, which they must then agree with."""
    board, memory = getattr(link, "description", None), as_memory(memory)
    if not isinstance(board, Description):
        return as_config(config), memory
    if config is not None and (given := as_config(config)).id != board.config.id:
        raise ConfigError(
            f"the board was built with another configuration: {differences(board.config, given)}. "
            "Give none, and the board's own is used."
        )
    own = BoardMemory(seed=memory.seed, size=board.memory_bytes)
    if memory not in (own, MemoryModel(seed=memory.seed)):
        raise InputError("a board has a real memory, whose timing and size cannot be set")
    return board.config, own
