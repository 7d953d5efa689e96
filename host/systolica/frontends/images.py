"""A picture's file as a model's input: decoded, resized and normalised on the host."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.support.extras import require_extra
from systolica_hw.support.files import read_file

from ..ir import Shape, Tensor
from ..runtime.arrays import as_values
from ..runtime.elements import is_float

__all__ = ["Normalisation", "Picture", "is_picture"]

_SUFFIXES = ".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"
_MODES = {1: "L", 3: "RGB"}
_UNREADABLE_MODES = {"I": "32-bit integers", "F": "floats", "LAB": "L*a*b* colours"}


def is_picture(path: Path) -> bool:
    """Whether a file's name says so."""
    return path.suffix.lower() in _SUFFIXES


@dataclass(frozen=True)
class Normalisation:
    """A model's real input is `(pixel - mean) / scale`, for pixels from 0 to 255.

    Each is one number, or one for each channel. Without either, floats run from 0 to 1, and
    integers take the pixels as their stored values.
    """

    mean: float | Sequence[float] | None = None
    scale: float | Sequence[float] | None = None

    def __bool__(self) -> bool:
        return self.mean is not None or self.scale is not None

    def applied(self, pixels: NDArray[np.uint8], tensor: Tensor) -> NDArray[Any]:
        """Pixels, whose last axis is the channel, in a tensor's type."""
        if not self and is_float(tensor.dtype):
            return tensor.quantise(pixels / 255)
        if not self:
            offset = 128 if tensor.dtype == np.int8 else 0
            return np.asarray(pixels.astype(int) - offset).astype(tensor.dtype)
        mean, scale = (
            self._entries(*each, pixels.shape[-1]) for each in (("mean", 0), ("scale", 1))
        )
        if not scale.all():
            raise InputError("scale cannot be 0: pixels are divided by it")
        return tensor.quantise((pixels - mean) / scale)

    def _entries(self, name: str, default: float, channels: int) -> NDArray[Any]:
        given = getattr(self, name)
        entries = as_values(name, default if given is None else given, np.float64).ravel()
        if entries.size not in (1, channels) or not np.isfinite(entries).all():
            raise InputError(
                f"{name} must be one finite number, or one for each of {channels} channels"
            )
        return entries


class Picture:
    """An image file, turned the way that its camera was held."""

    def __init__(self, path: Path) -> None:
        require_extra("reading an image", "images", "PIL")
        from PIL import Image, ImageOps, UnidentifiedImageError

        self.path, data = path, read_file(path)
        try:
            stored = Image.open(BytesIO(data))
            self._image = ImageOps.exif_transpose(stored)
        except UnidentifiedImageError:
            raise InputError(f"{path} is not an image" if data else f"{path} is empty") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot read {path}: {error}") from None
        # Pillow would clip wide pixels to 8 bits. It widens those of a 16-bit PGM file to 32.
        if stored.mode.startswith("I;16") or (stored.mode, stored.format) == ("I", "PPM"):
            self._image = Image.fromarray((np.asarray(self._image) >> 8).astype(np.uint8))
        elif stored.mode in _UNREADABLE_MODES:
            raise InputError(
                f"{path} has pixels of {_UNREADABLE_MODES[stored.mode]}: save it as grey or RGB, "
                "with 8 or 16 bits"
            )

    def shape_for(self, shape: Sequence[int | None]) -> Shape:
        """An input's shape, with the picture's own height and width where it leaves them open."""
        own = {"H": self._image.height, "W": self._image.width, "C": 3, "N": 1}
        return tuple(
            size or own[axis] for size, axis in zip(shape, self._layout(shape), strict=True)
        )

    def values_for(self, tensor: Tensor, normalisation: Normalisation) -> NDArray[Any]:
        """The picture, stretched to a tensor's height and width."""
        from PIL import Image

        layout = self._layout(tensor.shape)
        sizes = {"C": 1} | dict(zip(layout, tensor.shape, strict=True))
        if sizes.get("N", 1) != 1:
            raise InputError(f"{self.path} is one image, and {tensor.name!r} takes {sizes['N']}")
        image = self._image.convert(_MODES[sizes["C"]])
        resized = image.resize((sizes["W"], sizes["H"]), Image.Resampling.BILINEAR)
        values = normalisation.applied(np.atleast_3d(np.asarray(resized)), tensor)
        return (values.transpose(2, 0, 1) if "CH" in layout else values).reshape(tensor.shape)

    def _layout(self, shape: Sequence[int | None]) -> str:
        for layout in "NHWC", "NCHW", "HWC", "CHW":
            if len(shape) == len(layout) and shape[layout.index("C")] in _MODES:
                return layout
        if len(shape) == 2 and 1 not in shape:
            return "HW"
        sizes = str(tuple(shape)).replace("None", "?")
        raise InputError(
            f"{self.path} is an image, and an input of shape {sizes} has no 1 or 3 channels"
        )
