"""A configuration, with the choices that change its Verilog and not its behaviour."""

from dataclasses import dataclass

from systolica_hw.export.cells import CellMapper
from systolica_hw.export.names import check_name
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

__all__ = ["Design"]

_FAMILIES = "ecp5", "ice40"
_ARRAY_PORTS = "a", "b", "sums", "load", "swap", "keep", "closes", "emit"
_CHOICES = {"target": ("portable", *_FAMILIES, "asic"), "part": ("accelerator", "array")}


@dataclass(frozen=True)
class Design:
    """The arguments of `generate`, checked."""

    config: Config
    name: str = "systolica"
    target: str = "portable"
    part: str = "accelerator"
    active_low: bool = False
    cells: CellMapper | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        for key, (*first, last) in _CHOICES.items():
            if (value := getattr(self, key)) not in (*first, last):
                raise InputError(
                    f"{key} = {value!r} is not allowed: it must be {', '.join(first)} or {last}"
                )
        if self.is_array and self.name in _ARRAY_PORTS:
            raise InputError(f"{self.name!r} cannot name an array: one of its ports is called that")

    @property
    def is_array(self) -> bool:
        """Whether it is the array alone."""
        return self.part == "array"

    @property
    def has_primitives(self) -> bool:
        """Whether it places a vendor's primitives, which open simulators have no models of."""
        return self.target in _FAMILIES

    @property
    def reset(self) -> str:
        """The name of its reset port."""
        return "rst_n" if self.active_low else "rst"

    def verilog(self) -> tuple[str, list[str]]:
        """Its Verilog, and what the user should know of the primitives in it."""
        from systolica_fpga.vendor import FAMILIES
        from systolica_hw.export.verilog import generate_verilog

        family = FAMILIES[self.target]() if self.has_primitives else None
        text = generate_verilog(
            self.config,
            self.name,
            array=self.is_array,
            cells=self.cells,
            primitives=family.map_cell if family else None,
            asic=self.target == "asic",
            active_low=self.active_low,
        )
        return text, family.warnings if family else []
