"""Joining the accelerator to an SoC's memory, bus, interrupts and build."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from litedram.common import LiteDRAMNativePort
from litedram.frontend.wishbone import LiteDRAMNative2Wishbone
from litex.gen import LiteXModule
from litex.soc.integration.builder import Builder
from litex.soc.integration.soc import SoCRegion
from litex.soc.interconnect import wishbone

from systolica_hw.export.names import check_name
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import round_up
from systolica_hw.spec.registers import ADDRESS_BITS

from ..export.design import generate
from ..export.firmware.templates import c_templates
from ..runtime.arrays import as_integer
from ..runtime.settings import ConfigLike, as_config
from .accelerator import Accelerator
from .bridge import Bridge

__all__ = ["add_systolica"]

_PAGE_BYTES = 1 << ADDRESS_BITS

_LITEX_HEADERS = "csr", "git", "i2c", "mem", "sdram_phy", "soc"

_SDRAM_DEPTH, _BUS_DEPTH = 32, 2
"""Words in flight: enough for LiteDRAM's latency, and for a bus that takes one at a time."""


class _Reach(NamedTuple):
    """What firmware must know of the way to memory."""

    offset: int
    """The CPU's address for the accelerator's address 0."""
    l2_bytes: int = 0
    """Of a cache that the CPU goes through, and the accelerator does not."""
    l2_line_bytes: int = 0


def add_systolica(
    soc: Any, config: ConfigLike = None, *, name: str = "systolica", origin: int | None = None
) -> None:
    """Add an accelerator to a LiteX SoC that has its memory already.

    `config` may also be a preset's name or a TOML file. `name` is that of the module, of its
    region and interrupt, and of its files. The registers lie at `origin`, or where the SoC's
    `mem_map` puts that name, or else in the first free page above the CSRs.

    The SoC's `Builder` then writes the design into `gateware/NAME`, and `NAME.h` and
    `NAME_litex.h` beside its own generated headers. A refusal leaves the SoC as it was.
    """
    config = as_config(config)
    check_name(name)
    if soc.finalized:
        raise InputError("the SoC is finalized already: add the accelerator before building it")
    if hasattr(soc, name) or name in soc.bus.regions:
        raise InputError(f"the SoC has a {name!r} already: choose another name")
    if name.lower() in _LITEX_HEADERS:
        raise InputError(f"LiteX generates a {name.lower()}.h of its own: choose another name")
    if soc.cpu.endianness != "little":
        raise InputError(f"the accelerator is little-endian, and the CPU {soc.cpu.name} is not")
    origin = _place(soc, name, soc.mem_map.get(name) if origin is None else origin)

    accelerator = Accelerator(config, name, soc.bus.address_width)
    reach = _join_memory(soc, accelerator, name)
    accelerator.files = _OnFinalize(lambda: _write_files(soc, config, name, reach))
    soc.add_module(name, accelerator)
    soc.bus.add_slave(name, accelerator.registers, SoCRegion(origin, _PAGE_BYTES, cached=False))
    if soc.irq.enabled:
        soc.irq.add(name, use_loc_if_exists=True)


def _place(soc: Any, name: str, origin: int | None) -> int:
    """The registers' address. LiteX's own choice would be where `add_ethernet` puts its MAC."""
    csr = soc.mem_map["csr"]
    taken = {other: range(at, at + 1) for other, at in soc.mem_map.items() if other != name and at}
    taken["csr"] = range(csr, csr + (4 << soc.csr.address_width))
    for other, region in soc.bus.regions.items():
        taken[other] = range(region.origin, region.origin + region.size_pow2)

    def occupant(page: int) -> str | None:
        end = page + _PAGE_BYTES
        return next((n for n, at in taken.items() if at.start < end and page < at.stop), None)

    if origin is None:
        origin = taken["csr"].stop
        while other := occupant(origin):
            origin = round_up(taken[other].stop, _PAGE_BYTES)
    origin = as_integer("origin", origin, 0, 2**soc.bus.address_width - 1)
    if origin % _PAGE_BYTES:
        raise InputError(f"origin {origin:#x} is no multiple of {_PAGE_BYTES:#x}")
    if other := occupant(origin):
        raise InputError(f"origin {origin:#x} is taken by {other}")
    if soc.bus.io_regions_check and not soc.bus.check_region_is_io(SoCRegion(origin, _PAGE_BYTES)):
        raise InputError(f"origin {origin:#x} is outside the CPU's uncached IO regions")
    return origin


def _join_memory(soc: Any, accelerator: Any, name: str) -> _Reach:
    """Give the accelerator a LiteDRAM port, or else make it a master of a bus."""
    dma, regions = accelerator.dma, soc.bus.regions
    ram = regions.get("main_ram") or regions.get("sram") or SoCRegion(0, _PAGE_BYTES)
    # With too few address bits for the whole bus, its upper ones are those of the RAM.
    offset = ram.origin >> dma.address_width << dma.address_width

    # A CPU that has a bus for DMA keeps its caches coherent with that, and may have no other way.
    if hasattr(soc, "sdram") and "main_ram" in regions and not hasattr(soc, "dma_bus"):
        window = range(ram.origin - offset, ram.origin - offset + ram.size)
        accelerator.bridge = Bridge(dma, soc.sdram.crossbar.get_port(), window, _SDRAM_DEPTH)
        if not hasattr(soc, "l2_cache"):
            return _Reach(offset)
        # LiteX counts this cache in 32-bit words, and then builds it of the bus's.
        l2_bytes = soc.constants["CONFIG_L2_SIZE"] * soc.bus.data_width // 32
        return _Reach(offset, l2_bytes, soc.l2_cache.slave.data_width // 8)

    bus = getattr(soc, "dma_bus", soc.bus)
    master = wishbone.Interface(bus.data_width, address_width=bus.address_width, addressing="word")
    port = LiteDRAMNativePort("both", len(master.adr), bus.data_width)
    accelerator.bridge = Bridge(dma, port, range(2**32 - offset), _BUS_DEPTH)
    accelerator.master = LiteDRAMNative2Wishbone(port, master, base_address=offset)
    bus.add_master(name, master)
    return _Reach(offset)


def _write_files(soc: Any, config: Config, name: str, reach: _Reach) -> None:
    builder = getattr(soc, "builder", None) or Builder(soc)
    design, headers = Path(builder.gateware_dir, name), Path(builder.generated_dir)
    generate(config, design, name=name)
    soc.platform.add_source(str(design / f"{name}.v"))
    headers.mkdir(parents=True, exist_ok=True)
    shutil.copy(design / f"{name}.h", headers)
    template = c_templates(__package__).get_template("litex.h.j2")
    text = template.render(name=name, NAME=name.upper(), reach=reach)
    (headers / f"{name}_litex.h").write_text(text)


class _OnFinalize(LiteXModule):  # type: ignore[misc]
    """Calls a function when the SoC is finalized, by which time its `Builder` is known."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.do_finalize = function
