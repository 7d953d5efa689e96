"""The probe signals: what a waveform must hold to be explained, written once.

They are wires of the top module, named `probe_` and a name from here. Nothing reads them, so
synthesis removes them. Sample them, like the ports, at the rising edge of `clk`. Each core after
the first repeats those of a core, with `core_prefix` before the name.
"""

from collections.abc import Mapping

from .config import FEATURE_KEYS, KEYS, Config
from .geometry import ceil_div

__all__ = [
    "CORE_PROBES",
    "DEVICE_PROBES",
    "LINK_PROBES",
    "PREFIX",
    "PROBES",
    "PROBE_VERSION",
    "VECTOR_PROBES",
    "config_from_probes",
    "config_probes",
    "core_prefix",
    "probe_names",
]

PREFIX = "probe_"
PROBE_VERSION = 1

DEVICE_PROBES = {
    "version": "Constant: the version of this list.",
    "config_{key}": (
        "Constant: each configuration key, but `links` only if it is on. Text is in ASCII, first "
        "letter highest."
    ),
    "busy": "A command that the doorbell announced is unfinished.",
    "clear_counters": "The performance counters are cleared.",
    "soft_reset": "Every command is dropped.",
    "fault": "The `FAULT` register.",
}
CORE_PROBES = {
    "array_delay": "Constant: cycles from `matrix_activity` being `WORKING` to bit 0 of `mac_0`.",
    "dispatch": "`command` enters its engine's queue.",
    "command": "The 512 bits of the command in the decoder.",
    "{engine}_offered": "The head of the engine's queue has its waits met.",
    "{engine}_taken": "The engine has issued the last of that command, which leaves the queue.",
    "{engine}_finished": "The engine's oldest command finishes.",
    "{engine}_command": "Its number among that engine's commands, as in the finished count.",
    "{engine}_activity": "The engine's `Activity` in the previous cycle: its work or stall cause.",
    "mac_{row}": "A bit for each PE of a row, set while it does a useful multiply-accumulate.",
    "scratchpad_read_a": "The matrix engine reads `rows` bytes of A.",
    "scratchpad_read_b": "It reads a vector of B.",
    "accumulator_read_matrix": "It reads a row of sums.",
    "accumulator_write_matrix": "It writes a row of sums.",
    "load_bytes": "The bytes that the load engine writes on chip.",
    "store_bytes": "The bytes that the store engine reads on chip, four for each sum.",
    "store_local": "The store engine writes a beat to the scratchpad.",
}
VECTOR_PROBES = {
    "vector_elements": "The elements that the vector engine begins, less those that it masks.",
    "scratchpad_read_vector": "It reads a bus beat of bytes.",
    "scratchpad_write_vector": "It writes up to a bus beat.",
    "accumulator_read_vector": "It reads a row of sums.",
    "accumulator_write_vector": "It writes within a row of sums.",
}
"""Those that a core has only with a vector engine."""
LINK_PROBES = {
    "link_sent": "The store engine hands over a beat for another core.",
    "link_received": "A beat from another core is written to the scratchpad.",
    "signals_raised": "A bit for each counter, set as a signal for it arrives.",
}
"""Those that a core has only with `links`."""

PROBES = DEVICE_PROBES | CORE_PROBES | VECTOR_PROBES | LINK_PROBES
"""Each probe's meaning. One with `{key}`, `{engine}` or `{row}` stands for one of each."""


def core_prefix(core: int) -> str:
    """What stands between `PREFIX` and the name of a core's probe."""
    return f"core{core}_" if core else ""


def probe_names(config: Config) -> list[str]:
    """The name of every probe of a configuration, without `PREFIX`."""
    families = {
        "{key}": _probed_keys(config),
        "{engine}": [engine.name.lower() for engine in config.engines],
        "{row}": list(map(str, range(config.rows))),
    }
    cores = map(core_prefix, range(config.cores))
    own = [*CORE_PROBES, *(VECTOR_PROBES if config.vector_group else ())]
    own += LINK_PROBES if config.links else ()
    names = [*DEVICE_PROBES, *(prefix + name for prefix in cores for name in own)]
    for mark, members in families.items():
        names = [
            name.replace(mark, each)
            for name in names
            for each in (members if mark in name else [mark])
        ]
    return names


def config_probes(config: Config) -> dict[str, int]:
    """The values of the `config_` probes."""
    values = dict(config) | {part: config.has(part) for part in FEATURE_KEYS}
    if config.rescale_lanes is None:
        values["rescale_lanes"] = config.cols
    probed = {key: values[key] for key in _probed_keys(config)}
    return {
        f"config_{key}": int.from_bytes(value.encode()) if isinstance(value, str) else int(value)
        for key, value in probed.items()
    }


def config_from_probes(probes: Mapping[str, int]) -> Config:
    """The configuration that `config_` probes describe. A key without one has its default."""
    # A design from before that key has no vector engine.
    keys: dict[str, object] = {"vector_lanes": 0}
    for key, description in KEYS.items():
        if (value := probes.get(f"config_{key}")) is not None:
            kind = type(description.values[0])
            text = value.to_bytes(ceil_div(value.bit_length(), 8)).decode(errors="replace")
            keys[key] = text if kind is str else kind(value)
    if keys.get("rescale_lanes") == keys.get("cols"):
        keys.pop("rescale_lanes", None)
    built = {part: bool(keys.pop(part, False)) for part in FEATURE_KEYS}
    config = Config(**keys)
    for part in built:
        config = config.with_part(part, built[part])
    return config


def _probed_keys(config: Config) -> list[str]:
    return [key for key in KEYS if key != "links" or config.links]
