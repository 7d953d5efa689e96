"""Everything that `systolica generate` writes."""

from ..spec.config import Config
from ..spec.config_file import dump_config
from .header import generate_header
from .verilog import generate_verilog

__all__ = ["generate_design"]


def generate_design(config: Config, name: str = "systolica") -> dict[str, str]:
    """The text of the Verilog, the C header and the configuration, by file name.

    A design of another name has its own configuration file, so that two can share a folder.
    """
    return {
        f"{name}.v": generate_verilog(config, name),
        f"{name}.h": generate_header(config, name),
        "config.toml" if name == "systolica" else f"{name}.toml": dump_config(config),
    }
