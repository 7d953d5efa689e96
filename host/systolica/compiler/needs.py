"""The hardware that an operator needs, as keys of the configuration."""

import json
from collections.abc import Mapping

from systolica_hw.spec.config import KEYS, Config
from systolica_hw.spec.errors import InputError

__all__ = ["COPIES", "VECTOR_ENGINE", "Needs", "UnmetNeeds", "check_needs", "spelled", "unmet"]

Needs = Mapping[str, object]

COPIES: Needs = {"unaligned": True, "scratchpad_stores": True}
"""To move any view of a tensor between main memory and the scratchpad."""

VECTOR_ENGINE: Needs = {"dtype": "int8", "vector_lanes": 16, **COPIES}
"""To compute on such views with the vector engine."""


class UnmetNeeds(InputError):
    """A configuration lacks some parts."""

    keys: Needs
    """Those that would add them."""


def unmet(needs: Needs, config: Config) -> dict[str, object]:
    """The keys that would have to be set."""
    if unknown := [key for key in needs if key not in KEYS]:
        raise InputError(f"it needs {unknown[0]!r}, which is no key of a configuration")

    def met(key: str, wanted: object) -> bool:
        given = getattr(config, key)
        # A single rescale lane brings byte addresses too, though not the vector engine.
        if (key, wanted) == ("unaligned", True) and "vector_lanes" not in needs:
            return config.alignment == 1
        return bool(given != 0 if type(wanted) is int else given == wanted)

    missing = {key: wanted for key, wanted in needs.items() if not met(key, wanted)}
    # Another type brings other defaults, which have the parts that only it has.
    return {"dtype": missing["dtype"]} if "dtype" in missing else missing


def check_needs(needs: Needs, config: Config) -> None:
    """Raise unless a configuration has some parts, and say which keys would add them."""
    if missing := unmet(needs, config):
        given = {key: getattr(config, key) for key in missing}
        error = UnmetNeeds(
            f"it needs {spelled(missing)}, and the configuration has {spelled(given)}"
        )
        error.keys = missing
        raise error


def spelled(keys: Needs) -> str:
    """Keys with their values, as in a configuration's file."""
    return ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())
