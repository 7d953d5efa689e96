"""Operands and results in NumPy's `.npy` files. Nothing is ever unpickled."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from stat import S_ISREG
from tokenize import TokenError
from typing import Any, BinaryIO, Literal
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.support.files import replacing

from ..device.arguments import as_operand
from ..runtime.elements import is_float, numpy_type, operand_type, per_byte

__all__ = ["NpyFile", "save_npy", "save_npz"]

_OTHER_FORMATS = {
    b"PK": "is a .npz archive, not a .npy file: save each operand with numpy.save",
    b"\x80": "is a pickle, not a .npy file: save the operand with numpy.save",
}


_E5M2 = b"'<f1'"
"""How `numpy.save` describes float8_e5m2, which `numpy.load` then refuses."""
_MAX_HEADER_BYTES = 1 << 16


class NpyFile:
    """A file of numbers. Opening it reads only its header, so a huge one is refused at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._copy: NDArray[Any] | None = None
        self._values: dict[tuple[str, bool], NDArray[Any]] = {}
        with self._reading():
            status = path.stat()
            if not S_ISREG(status.st_mode):
                raise InputError(f"cannot read {path}: it is not a regular file")
            with path.open("rb") as file:
                self.shape, self._by_columns, dtype, self._offset = self._read_header(file)
        self.dtype, present = dtype, status.st_size - self._offset
        if dtype.hasobject:
            raise InputError(f"{path} holds pickled Python objects, and must hold numbers")
        if dtype.kind not in "iufV" or dtype.names or not dtype.itemsize:
            raise InputError(f"{path} holds {dtype}, and must hold integers or floats")
        if present < (needed := math.prod(self.shape) * dtype.itemsize):
            raise InputError(
                f"{path} is truncated: {dtype.name} of shape {self.shape} takes {needed:,} bytes, "
                f"and {present:,} follow the header"
            )

    def read(self, config: Config | None = None) -> NDArray[Any]:
        """The values, row-major, as a configuration's operands. They are read once."""
        config = config or Config()
        if (key := (config.dtype, config.zero_points)) not in self._values:
            values = as_operand(config, str(self.path), self._numbers(config))
            self._values[key] = np.array(values, order="C")
        return self._values[key]

    def array(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """The values as they were saved. A type that the file leaves nameless is `dtype`."""
        contents = np.array(self._contents())
        nameless = self.dtype.kind == dtype.kind == "V" and self.dtype.itemsize == dtype.itemsize
        return contents.view(dtype) if nameless else contents

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the contents, since a worker may not have the file."""
        return vars(self) | {"_copy": np.array(self._contents()), "_values": {}}

    def _contents(self) -> NDArray[Any]:
        if self._copy is not None:
            return self._copy
        if not math.prod(self.shape):
            return np.empty(self.shape, self.dtype)
        with self._reading():
            # Mapped, because a wider type can take eight times the memory that is kept.
            order: Literal["C", "F"] = "F" if self._by_columns else "C"
            return np.memmap(self.path, self.dtype, "r", self._offset, self.shape, order)

    def _numbers(self, config: Config) -> NDArray[Any]:
        """The contents. `numpy.save` leaves ml_dtypes' types nameless, so `dtype` names them."""
        held, wanted, contents = self.dtype, operand_type(config), self._contents()
        if held.kind == "V":
            fits = wanted.kind == "V" and wanted.itemsize == held.itemsize
            if fits and per_byte(wanted) > 1:
                fits = contents.view(np.uint8).max(initial=0) < 16
            if not fits:
                raise InputError(
                    f"{self.path} holds {held.itemsize}-byte elements of a type that it does not "
                    f"name, and that is not {config.dtype}: set dtype to what was saved"
                )
            return contents.view(wanted)
        if is_float(held) and not config.format.is_float:
            raise InputError(
                f'{self.path} holds {held}, and must hold integers with dtype = "{config.dtype}"'
            )
        if config.format.is_float and held.kind == "u" and held.itemsize == wanted.itemsize:
            raise InputError(
                f"{self.path} holds {held.name}, which could be numbers or the bits of "
                f"{config.dtype}: save them as float32, or as a view of ml_dtypes.{config.dtype}"
            )
        return contents

    def _read_header(self, file: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
        """The shape, whether it lies by columns, the type, and where the elements start."""
        start = file.read(len(npy.MAGIC_PREFIX))
        if start != npy.MAGIC_PREFIX:
            known = (what for magic, what in _OTHER_FORMATS.items() if start.startswith(magic))
            other = "is not a .npy file, as numpy.save writes" if start else "is empty"
            raise InputError(f"{self.path} {next(known, other)}")
        start += file.read(_MAX_HEADER_BYTES)
        e5m2 = _E5M2 in start.partition(b"}")[0]
        header = BytesIO(start.replace(_E5M2, b"'|u1'", 1) if e5m2 else start)
        # Version 3 differs from 2 only in the encoding of field names, which numbers lack.
        major, _ = npy.read_magic(header)
        read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, by_columns, dtype = read(header)
        return shape, by_columns, numpy_type("float8_e5m2") if e5m2 else dtype, header.tell()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        except (ValueError, TypeError, SyntaxError, TokenError) as error:
            raise InputError(f"{self.path} has a damaged or truncated header: {error}") from None


def save_npy(path: Path, array: NDArray[Any]) -> None:
    """Write an array, whole or not at all, under exactly this name."""
    with replacing(path) as file:
        np.save(file, array, allow_pickle=False)


def save_npz(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write arrays by name and in order. `numpy.savez` takes some names for its own options."""
    with replacing(path) as file, ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            # A name is no path, so unpacking the archive must stay within its folder.
            safe = name.replace("../", "__/")
            with archive.open(f"{safe}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
