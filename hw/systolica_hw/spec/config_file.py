"""Configurations as users name and store them: presets, TOML files and `key=value` settings."""

import json
import tomllib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from .config import Config
from .errors import ConfigError

__all__ = ["FORMAT_VERSION", "PRESETS", "dump_config", "key_name", "load_config"]

FORMAT_VERSION = 1
"""Of a configuration file. A file without `format_version` is taken to be current."""

MAX_FILE_BYTES = 1 << 20

PRESETS = {
    "default": Config(),
    "icebreaker": Config(
        rows=4,
        cols=4,
        scratchpad_kib=4,
        scratchpad_banks=2,
        accumulator_kib=4,
        accumulator_banks=1,
        bus_bits=32,
        addr_bits=20,
        max_bursts=2,
        ring_commands=128,
        prefetch_depth=0,
        queue_depth=1,
        dma_dims=2,
        dma_padding=False,
        unaligned=False,
        accumulator_loads=False,
        scratchpad_stores=False,
        windows=False,
        transposer=False,
        zero_points=False,
        rescale_lanes=0,
        vector_lanes=0,
        counters=False,
        counter_bits=32,
        cell_cols=2,
        retiming=1,
        multiplier_latency=2,
    ),
    "ulx3s": Config(
        scratchpad_kib=128,
        scratchpad_banks=2,
        bus_bits=32,
        addr_bits=25,
        max_burst_beats=64,
        max_bursts=4,
        prefetch_depth=2,
        queue_depth=4,
        accumulator_loads=False,
        scratchpad_stores=False,
        zero_points=False,
        rescale_lanes=1,
        rescale_channels=512,
        vector_lanes=0,
        counter_bits=32,
        cell_cols=2,
        retiming=2,
        ram_latency=3,
        multiplier_latency=4,
    ),
}


def load_config(source: str | PathLike[str] = "default", settings: Iterable[str] = ()) -> Config:
    """Read a preset or a TOML file, then apply `key=value` settings; the last of a key wins."""
    if isinstance(source, str) and source.lower() in PRESETS:
        keys, origin = PRESETS[source.lower()].changes, ""
    else:
        keys, origin = _read(Path(source)), f"{source}: "
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise ConfigError(f"{setting!r} is not a setting: write key=value, such as rows=8")
        keys[key_name(key)] = value
        origin = origin and f"{source} with its settings: "
    try:
        return Config(**keys)
    except ConfigError as error:
        raise ConfigError(f"{origin}{error}") from None


def dump_config(config: Config) -> str:
    """The TOML text of a configuration, with every key spelled out."""
    keys = {"format_version": FORMAT_VERSION} | config.model_dump(exclude_none=True)
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def key_name(key: str) -> str:
    """A key as users may type it, in the spelling of `Config`."""
    return key.strip().lower().replace("-", "_")


def _read(path: Path) -> dict[str, object]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"{path} is neither a preset ({', '.join(PRESETS)}) nor a readable file: "
            f"{error.strerror}"
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over 1 MiB, too large for a configuration")
    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise ConfigError(f"{path} is not a TOML file in UTF-8: {error}") from None

    keys: dict[str, object] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            raise ConfigError(f"{path}: keys belong at the top level, not under [{key}]")
        if key_name(key) in keys:
            raise ConfigError(f"{path}: {key_name(key)} is given twice")
        keys[key_name(key)] = value
    version = keys.pop("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise ConfigError(
            f"{path} has format_version = {version!r}, and this Systolica reads {FORMAT_VERSION}"
        )
    return keys
