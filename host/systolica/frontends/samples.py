"""The inputs on which a float model is calibrated."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.support import progress
from systolica_hw.support.files import as_path

from ..errors import naming
from ..ir import Shape, Tensor
from ..runtime.arrays import as_array, as_values
from .images import Normalisation, Picture, is_picture

if TYPE_CHECKING:
    from .translation.source import Declared

__all__ = ["Samples", "SamplesLike"]

SamplesLike = ArrayLike | Mapping[str, ArrayLike] | str | PathLike[str]


class Samples:
    """For each input, an array whose first axis is the batch. One input may have pictures instead.

    They are given as an array, arrays by name, a `.npy` or `.npz` file, or a folder of images.
    """

    def __init__(
        self, given: SamplesLike, inputs: Sequence["Declared"], normalisation: Normalisation
    ) -> None:
        self._inputs, self._normalisation = inputs, normalisation
        self._arrays: list[NDArray[Any]] = []
        self.pictures = []
        if isinstance(given, str | PathLike) and (folder := as_path(given)).is_dir():
            hidden = (".", "__MACOSX")
            visible = (
                p
                for p in folder.rglob("*")
                if not any(x.startswith(hidden) for x in p.relative_to(folder).parts)
            )
            self.pictures = sorted(filter(is_picture, visible))
            if not self.pictures:
                raise InputError(f"{folder} holds no images to calibrate on")
            if len(inputs) != 1:
                raise InputError(f"the model has {len(inputs)} inputs: calibrate it on a .npz file")
            first = Picture(self.pictures[0]).shape_for(inputs[0].shape or (None, 3, None, None))
            self.shapes: list[Shape] = [first]
            """Those in which the inputs are fed."""
            return
        with naming(str(given) if isinstance(given, str | PathLike) else "calibrate"):
            self._arrays = list(map(_checked, inputs, _by_input(_loaded(given), inputs)))
        pairs = zip(inputs, self._arrays, strict=True)
        self.shapes = [((each.shape or [1])[0] or 1, *array.shape[1:]) for each, array in pairs]

    def __iter__(self) -> Iterator[list[NDArray[Any]]]:
        """Each batch's arrays. One that the samples do not fill starts on them again."""
        size = self.shapes[0][0]
        count = len(self.pictures) or min(map(len, self._arrays))
        with progress.task("Calibrating", count) as task:
            for start in range(0, count, size):
                rows = np.arange(start, start + size) % count
                yield [self._values(position, rows) for position in range(len(self._inputs))]
                task.advance(min(size, count - start))

    def _values(self, position: int, rows: NDArray[Any]) -> NDArray[Any]:
        name, _, numbers, _ = self._inputs[position]
        if not self.pictures:
            values = as_values(
                f"the samples of {name!r}", self._arrays[position][rows], numbers.dtype
            )
            if not np.isfinite(values).all():
                raise InputError(f"the samples of {name!r} hold NaN or an infinity")
            return values
        one = Tensor(name, (1, *self.shapes[0][1:]), dtype=numbers.dtype)
        return np.concat(
            [Picture(self.pictures[n]).values_for(one, self._normalisation) for n in rows]
        )


def _loaded(given: SamplesLike) -> Any:
    if not isinstance(given, str | PathLike):
        return given
    path = as_path(given)
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        return dict(loaded) if isinstance(loaded, Mapping) else loaded
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}") from None
    except Exception:  # The errors of NumPy's, zipfile's and zlib's parsers share no base class.
        raise InputError(
            "it must be a whole .npy or .npz file of numbers, or a folder of images"
        ) from None


def _by_input(given: Any, inputs: Sequence["Declared"]) -> list[Any]:
    names = [each.name for each in inputs]
    if not isinstance(given, Mapping):
        given = {"": given}
    if len(given) == len(inputs) == 1:
        return list(given.values())
    if not given.keys() >= set(names):
        raise InputError(f"it must have an array for each input, by name: {', '.join(names)}")
    return [given[name] for name in names]


def _checked(declared: "Declared", given: Any) -> NDArray[Any]:
    array, shape = as_array("the samples", given), declared.shape
    # A stack of inputs that each have a batch of their own is as good.
    if shape and array.ndim == len(shape) + 1:
        array = array.reshape(-1, *array.shape[2:])
    wanted = (None,) * array.ndim if shape is None else (None, *shape[1:])
    fits = all(size in (None, other) for size, other in zip(wanted, array.shape, strict=False))
    if len(wanted) != array.ndim or not fits or not array.size or not array.ndim:
        sizes = str(wanted).replace("None", "N", 1).replace("None", "?")
        raise InputError(f"the samples of {declared.name!r} have shape {array.shape}, not {sizes}")
    return array
