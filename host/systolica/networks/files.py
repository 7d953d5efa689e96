"""Reading a model's file, whose importer may need an extra."""

from importlib.util import find_spec
from os import PathLike

from systolica_hw.spec.errors import InputError, MissingExtraError
from systolica_hw.support.files import as_path

from ..errors import naming
from .graph import Graph

__all__ = ["read_tflite"]


def read_tflite(path: str | PathLike[str]) -> Graph:
    """The graph of a `.tflite` model that is fully quantised to int8."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"a model must be a path or a Graph, not {type(path).__name__}")
    if not find_spec("tflite"):
        raise MissingExtraError("a .tflite model", "tflite")
    from .tflite_file import parse_tflite

    file = as_path(path)
    try:
        if file.exists() and not file.is_file():
            raise InputError(f"cannot read {file}: it is not a regular file")
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    with naming(str(file)):
        return parse_tflite(data)
