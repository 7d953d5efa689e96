"""Options that several subcommands take together, which Typer has no way to say."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

__all__ = ["expanding_groups"]


def expanding_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The same command, with an option for each field of a parameter that is a `NamedTuple`."""
    parameters, groups = list[inspect.Parameter](), {}
    for name, parameter in inspect.signature(command).parameters.items():
        kind = parameter.annotation
        if isinstance(kind, type) and issubclass(kind, tuple):
            groups[name] = kind, list(inspect.signature(kind).parameters)
            parameters += inspect.signature(kind).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def expanded(**given: Any) -> None:
        for name, (kind, fields) in groups.items():
            given[name] = kind(*map(given.pop, fields))
        command(**given)

    named = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    expanded.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in named}
    return expanded
