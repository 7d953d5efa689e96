"""Configurations as users name and store them: presets, files and `key=value` settings."""

import json
import tomllib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from .config import Config
from .errors import ConfigError
from .scale_sim import SECTION, is_scale_sim, read_scale_sim

__all__ = ["FORMAT_VERSION", "PRESETS", "dump_config", "key_name", "load_config", "read_config"]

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
PRESETS["icebreaker-networks"] = PRESETS["icebreaker"].replace(
    rows=2,
    cols=2,
    scratchpad_banks=1,
    accumulator_kib=2,
    addr_bits=17,
    ring_commands=256,
    rescale_lanes=1,
    rescale_channels=256,
    serial_rescale=True,
    counter_bits=28,
)
PRESETS["ulx3s-networks"] = PRESETS["ulx3s"].replace(
    cols=8,
    scratchpad_kib=64,
    accumulator_kib=32,
    ring_commands=1024,
    accumulator_loads=True,
    scratchpad_stores=True,
    zero_points=True,
    rescale_lanes=2,
    vector_lanes=2,
)


def load_config(source: str | PathLike[str] = "default", settings: Iterable[str] = ()) -> Config:
    """Read a preset or a file, then apply `key=value` settings; the last of a key wins.

    The file is TOML, or a `.cfg` file of SCALE-Sim.
    """
    return read_config(source, settings)[0]


def read_config(
    source: str | PathLike[str] | Config, settings: Iterable[str] = ()
) -> tuple[Config, str | None]:
    """What `load_config` gives and, for a `.cfg` file, a line on what did not carry over."""
    changes, warning = dict(map(_setting, settings)), None
    if isinstance(source, str):
        source = PRESETS.get(source.lower(), source)
    if isinstance(source, Config):
        keys, origin = source.changes, ""
    else:
        path = Path(source)
        origin = f"{source} with its settings: " if changes else f"{source}: "
        if is_scale_sim(path, text := _read_text(path)):
            keys, warning = read_scale_sim(path, text, overridden=changes)
        else:
            keys = _read_toml(path, text)
    try:
        return Config(**keys | changes), warning
    except ConfigError as error:
        raise ConfigError(f"{origin}{error}") from None


def dump_config(config: Config) -> str:
    """The TOML text of a configuration, with every key spelled out."""
    keys = {"format_version": FORMAT_VERSION} | config.model_dump(exclude_none=True)
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def key_name(key: str) -> str:
    """A key as users may type it, in the spelling of `Config`."""
    return key.strip().lower().replace("-", "_")


def _setting(setting: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise ConfigError(f"{setting!r} is not a setting: write key=value, such as rows=8")
    return key_name(key), value


def _read_text(path: Path) -> str:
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
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8: save it as UTF-8") from None


def _read_toml(path: Path, text: str) -> dict[str, object]:
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{path} is not a TOML file: {error}. Nor is it SCALE-Sim's, which has [{SECTION}]"
        ) from None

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
