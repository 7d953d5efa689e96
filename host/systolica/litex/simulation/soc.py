"""The SoC that is simulated: a VexRiscv, LiteDRAM with its model of a DDR3 chip, and a console."""

from typing import Any

from litedram.modules import MT41K128M16
from litedram.phy.model import SDRAMPHYModel
from litex.build.generic_platform import Pins, Subsignal
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.soc.integration.soc_core import SoCCore

from ...runtime.settings import ConfigLike
from ..integration import add_systolica

__all__ = ["SimulatedSoC"]

_CLOCK_HZ = 100_000_000
"""It decides how many cycles the DRAM's timings take."""

_STREAM = {"valid": 1, "ready": 1, "data": 8}


class SimulatedSoC(SoCCore):  # type: ignore[misc]
    """Its firmware runs from a ROM that stands for a board's flash. `options` are `SoCCore`'s."""

    def __init__(self, config: ConfigLike, **options: Any) -> None:
        serial = [
            Subsignal(f"{end}_{field}", Pins(bits))
            for end in ("source", "sink")
            for field, bits in _STREAM.items()
        ]
        platform = SimPlatform("SIM", [("sys_clk", 0, Pins(1)), ("serial", 0, *serial)])
        self.crg = CRG(platform.request("sys_clk"))
        super().__init__(
            platform,
            _CLOCK_HZ,
            cpu_type="vexriscv",
            integrated_rom_size=16 << 20,
            uart_name="sim",
            timer_uptime=True,
            **options,
        )
        if "main_ram" not in self.bus.regions:
            self.add_memory()
        add_systolica(self, config)

    def add_memory(self) -> None:
        """The DDR3 chip of an Arty A7, behind LiteX's usual L2 cache."""
        chip = MT41K128M16(_CLOCK_HZ, "1:4")
        self.ddrphy = SDRAMPHYModel(chip, data_width=16, clk_freq=_CLOCK_HZ)
        self.add_sdram("sdram", self.ddrphy, chip)
