"""Finding UIO devices and u-dma-buf buffers, and where their memory lies."""

import mmap
from pathlib import Path
from typing import NamedTuple

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.registers import ADDRESS_BITS

__all__ = ["Mapping", "device_file", "find_buffer", "find_device", "find_registers"]

_ROOT = Path("/")
_MAX_BUFFER_BYTES = (1 << 32) - mmap.PAGESIZE
"""u-dma-buf takes the offset and the size of what it is to flush as 32 bits each."""


class Mapping(NamedTuple):
    """Physical memory that a device file maps."""

    folder: Path
    """The device's own, in sysfs."""
    file_offset: int
    """What `mmap` is given. UIO selects map *n* by an offset of *n* pages."""
    start: int
    """How far into the first mapped page the memory begins."""
    address: int
    size: int


def device_file(folder: Path) -> Path:
    """The file in `/dev` of the device that has this folder in sysfs."""
    return _ROOT / "dev" / folder.name


def find_device(name: str) -> Path:
    """The sysfs folder of a UIO device, given as `uio0`, its file, or its device tree node."""
    nodes = {folder: _text(folder / "name") for folder in _devices("uio")}
    own_name = _file_name(name)
    # Kernels differ in whether a node's name includes its address.
    found = [
        folder
        for folder, node in nodes.items()
        if own_name in (folder.name, node, node.partition("@")[0])
    ]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(f"{folder.name} ({nodes[folder]})" for folder in found or nodes)
    if found:
        raise InputError(f"several UIO devices are called {name}: choose one of {listed}")
    raise InputError(
        f"no UIO device is called {name}: {f'there are {listed}' if nodes else 'there are none'}. "
        "Check that the device tree has the accelerator's node, and that uio_pdrv_genirq is loaded "
        "with of_id=generic-uio"
    )


def find_registers(device: Path) -> Mapping:
    """The accelerator's registers, at the start of a UIO device's first map."""
    size, found = 1 << ADDRESS_BITS, _uio_map(device, 0)
    if found is None or found.size < size:
        raise InputError(
            f"{device.name} maps {found.size if found else 0:,} bytes, but the registers take "
            f"{size:,}: check `reg` in its device tree node"
        )
    return found._replace(size=size)


def find_buffer(device: Path, name: str | None) -> Mapping:
    """The u-dma-buf of that name, or without one the second map of a UIO device."""
    buffers = {folder.name: folder for folder in _devices("u-dma-buf")}
    choices = f"u-dma-buf has {', '.join(buffers) or 'no buffers, or is not loaded'}"
    if name is None:
        # No u-dma-buf is taken unasked, since it may be another device's.
        if found := _uio_map(device, 1):
            return found
        raise InputError(
            f"{device.name} has no second map to use as main memory, so name a buffer, as in "
            f"uio:{device.name}?buffer={next(iter(buffers), 'udmabuf0')}. {choices}"
        )
    if not (folder := buffers.get(_file_name(name))):
        raise InputError(f"no DMA buffer is called {name}: {choices}")
    size = min(_number(folder / "size"), _MAX_BUFFER_BYTES)
    return Mapping(folder, 0, 0, _number(folder / "phys_addr"), size)


def _uio_map(device: Path, number: int) -> Mapping | None:
    folder = device / "maps" / f"map{number}"
    if not folder.is_dir():
        return None
    address, size = _number(folder / "addr"), _number(folder / "size")
    # Newer kernels round `addr` down to a page, and count `size` from there.
    start = address % mmap.PAGESIZE or _number(folder / "offset")
    skipped = start - address % mmap.PAGESIZE
    return Mapping(device, number * mmap.PAGESIZE, start, address + skipped, size - skipped)


def _devices(kind: str) -> list[Path]:
    return sorted(_ROOT.glob(f"sys/class/{kind}/*"))


def _file_name(name: str) -> str:
    """A device's name, given that or its file, which may be a link that udev made."""
    return Path(name).resolve().name if "/" in name else name


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _number(path: Path) -> int:
    text = _text(path)
    try:
        return int(text, 0)
    except ValueError:
        raise InputError(f"{path} holds {text!r}, which is no number") from None
