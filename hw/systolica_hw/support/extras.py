"""Checking for the packages that an installation may lack."""

from importlib.util import find_spec

from ..spec.errors import MissingExtraError

__all__ = ["require_extra"]


def require_extra(feature: str, extra: str, *modules: str) -> None:
    """Raise `MissingExtraError` unless these top-level modules are installed. None is imported."""
    if not all(map(find_spec, modules)):
        raise MissingExtraError(feature, extra)
