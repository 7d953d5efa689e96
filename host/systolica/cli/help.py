"""What `--help` shows besides each option's own text."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

__all__ = ["Command", "Group", "examples"]


def examples(*lines: str) -> str:
    """An epilog that shows these arguments of `systolica`."""
    return "\n\n".join(f"[dim]$[/] systolica {line}" for line in lines)


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer would show a flag's type, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class Command(TyperCommand):
    """A subcommand."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class Group(TyperGroup):
    """The program."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))
