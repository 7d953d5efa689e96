"""Everything that `systolica generate` writes."""

from ..spec.config import Config
from ..spec.config_file import dump_config
from .header import generate_header
from .names import file_names
from .verilog import generate_verilog

__all__ = ["generate_design"]


def generate_design(config: Config, name: str = "systolica") -> dict[str, str]:
    """The text of the Verilog, the C header and the configuration, by file name."""
    texts = generate_verilog(config, name), generate_header(config, name), dump_config(config)
    return dict(zip(file_names(name), texts, strict=True))
