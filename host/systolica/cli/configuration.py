"""Taking the configuration from a command line."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import systolica as sy

from .output import print_warning

if TYPE_CHECKING:
    from systolica_hw.spec.config import Config

__all__ = ["open_config"]

_DEMAND = re.compile(r"(\w+) = \S+ is not allowed: it must be (?:at least )?(\d+|true|false) ")


def open_config(source: "str | Config", settings: Sequence[str] | None) -> "Config":
    """That of `--config` and `--set`. A refusal names the further settings that would mend it."""
    from systolica_hw.spec.config_file import read_config

    try:
        config, warning = read_config(source, settings or ())
    except sy.ConfigError as error:
        if not _DEMAND.search(str(error)) or not (more := _remedy(source, settings or ())):
            raise
        advice = " ".join(f"--set {setting}" for setting in more)
        raise sy.ConfigError(f"{error}. Add {advice}") from None
    if warning:
        print_warning(warning)
    return config


def _remedy(source: "str | Config", settings: Sequence[str]) -> list[str]:
    """Settings of other keys that make these valid, or none if meeting each demand does not."""
    from systolica_hw.spec.config_file import key_name, read_config

    taken = {key_name(setting.partition("=")[0]) for setting in settings}
    more: list[str] = []
    while True:
        try:
            read_config(source, [*settings, *more])
        except sy.ConfigError as error:
            demand = _DEMAND.search(str(error))
            if not demand or demand[1] in taken:
                return []
            taken.add(demand[1])
            more.append(f"{demand[1]}={demand[2]}")
        else:
            return more
