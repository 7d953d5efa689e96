"""Cutting a product into a share for each chip."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Vector
from systolica_hw.spec.limits import missing

from ..schedule import Conv2d, Gemm, Operator
from ..staging import length_of

__all__ = ["SPLITS", "Share", "as_split", "plain_shapes", "shares_of"]

SPLITS = ("m", "n", "k")

_ALL = slice(None)


class Share(NamedTuple):
    """One chip's product, and which parts of the whole one's arrays it has, in `plain_shapes`."""

    operator: Operator
    a: tuple[Any, ...] = (...,)
    b: tuple[Any, ...] = (...,)
    c: tuple[Any, ...] = (...,)
    columns: slice = _ALL
    """Its entries of each table."""


def as_split(split: object) -> str | None:
    """One of `SPLITS`, in any letter case, or `None`."""
    if split is not None and not (isinstance(split, str) and split.lower() in SPLITS):
        raise InputError(f"split = {split!r} is not allowed: it must be m, n or k")
    return split and split.lower()


def plain_shapes(operator: Operator) -> dict[str, tuple[int, ...]]:
    """Those of `a`, `b` and `c`: batches of matrices, or NHWC images and OHWI filters."""
    if isinstance(conv := operator, Conv2d):
        return {
            "a": (conv.batch, conv.height, conv.width, conv.channels),
            "b": (conv.filters, *conv.kernel, conv.channels // conv.groups),
            "c": (conv.batch, *conv.output, conv.filters),
        }
    assert isinstance(operator, Gemm)
    gemm = operator
    sides = (gemm.n, gemm.k) if gemm.transpose_b else (gemm.k, gemm.n)
    return {
        "a": (*gemm.a_batch, gemm.m, gemm.k),
        "b": (*gemm.b_batch, *sides),
        "c": (*gemm.batch, gemm.m, gemm.n),
    }


def shares_of(operator: Operator, split: str, count: int, config: Config) -> list[Share]:
    """Those of the first chips. Along M or N, a small product leaves the last without any."""
    if split == "k":
        _check_summable(operator, count, config)
    if isinstance(operator, Gemm):
        return _gemm_shares(operator, split, count, config)
    if split == "m":
        return _image_shares(operator, count)
    if operator.groups > 1:
        return _group_shares(operator, count, config)
    if split == "n":
        return [
            Share(replace(operator, filters=length_of(x)), b=(x,), c=(..., x), columns=x)
            for x in _parts(operator.filters, count, config.cols)
        ]
    return [
        Share(replace(operator, channels=length_of(x)), a=(..., x), b=(..., x))
        for x in _parts(operator.channels, count, config.rows)
    ]


def _check_summable(operator: Operator, count: int, config: Config) -> None:
    remedy = "split along M or N"
    if reason := missing(config, Vector):
        raise InputError(f"adding the chips' sums needs the vector engine, but {reason}: {remedy}")
    if operator.bias or operator.rescale:
        raise InputError(f"a split along K gives plain sums, with no bias or rescale: {remedy}")
    if isinstance(operator, Conv2d) and operator.groups > 1:
        raise InputError(f"a grouped convolution cannot be split along K: {remedy}")
    size, name = (
        (operator.k, "terms") if isinstance(operator, Gemm) else (operator.channels, "channels")
    )
    if size < count:
        raise InputError(f"{size} {name} are too few to give each of {count} chips some: {remedy}")


def _gemm_shares(gemm: Gemm, split: str, count: int, config: Config) -> list[Share]:
    def of_b(terms: slice, columns: slice) -> tuple[Any, ...]:
        return (..., columns, terms) if gemm.transpose_b else (..., terms, columns)

    if split == "m":
        return [
            Share(replace(gemm, m=length_of(x)), a=(..., x, _ALL), c=(..., x, _ALL))
            for x in _parts(gemm.m, count)
        ]
    if split == "n":
        return [
            Share(replace(gemm, n=length_of(x)), b=of_b(_ALL, x), c=(..., x), columns=x)
            for x in _parts(gemm.n, count, config.cols)
        ]
    return [
        Share(replace(gemm, k=length_of(x)), a=(..., x), b=of_b(x, _ALL))
        for x in _parts(gemm.k, count, config.rows)
    ]


def _image_shares(conv: Conv2d, count: int) -> list[Share]:
    """Whole images if that is as even, or else rows of the result with the rows that they read."""
    (top, _), sides = conv.padding
    rows, step, span = conv.output[0], conv.stride[0], conv.window[0]
    images = [
        Share(replace(conv, batch=length_of(x)), a=(x,), c=(x,)) for x in _parts(conv.batch, count)
    ]
    if ceil_div(conv.batch, count) * rows <= conv.batch * ceil_div(rows, count):
        return images
    found = []
    for part in _parts(rows, count):
        start, stop = part.start * step - top, (part.stop - 1) * step + span - top
        read = slice(max(start, 0), min(stop, conv.height))
        if length_of(read) < 1:
            # It would read only padding, and an image cannot be empty.
            return images
        padding = (read.start - start, stop - read.stop), sides
        own = replace(conv, height=length_of(read), padding=padding)
        found.append(Share(own, a=(_ALL, read), c=(_ALL, part)))
    return found


def _group_shares(conv: Conv2d, count: int, config: Config) -> list[Share]:
    depth, filters, found = conv.channels // conv.groups, conv.filters // conv.groups, []
    for part in _parts(conv.groups, count, max(config.cols // filters, 1)):
        read, own = (slice(part.start * n, part.stop * n) for n in (depth, filters))
        operator = replace(
            conv, channels=length_of(read), filters=length_of(own), groups=length_of(part)
        )
        found.append(Share(operator, a=(..., read), b=(own,), c=(..., own), columns=own))
    return found


def _parts(size: int, count: int, unit: int = 1) -> list[slice]:
    """Nearly equal ones, the largest first. They are whole units if there are enough of those."""
    unit = unit if ceil_div(size, unit) >= count else 1
    each, more = divmod(ceil_div(size, unit), count)
    edges = [min((n * each + min(n, more)) * unit, size) for n in range(count + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges) if start < stop]
