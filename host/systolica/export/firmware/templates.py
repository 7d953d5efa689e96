"""Templates of C, and the filters that turn values into it."""

import re
from collections.abc import Iterable
from typing import Any

import jinja2
import numpy as np

from ..sources import source_templates

__all__ = ["c_templates"]


def c_templates(package: str) -> jinja2.Environment:
    """Those of a package, which may include the ones of an exported model."""
    environment = source_templates(package, __package__)
    environment.filters |= {"comment": _comment, "initialiser": _initialiser, "numbers": _numbers}
    return environment


def _comment(text: object) -> str:
    """Text that can neither end a comment nor make a trigraph."""
    return re.sub(r"[^\w .,:;=()\[\]+-]", "_", str(text).replace("×", "x"), flags=re.ASCII)


def _initialiser(data: Iterable[int]) -> str:
    """Bytes, in lines. C has no empty array, so no bytes give one."""
    numbers = list(map(str, bytes(data))) or ["0"]
    return ",\n".join(",".join(numbers[n : n + 32]) for n in range(0, len(numbers), 32))


def _numbers(values: Any) -> str:
    """A scale or a zero point, or an initialiser if there is one for each channel."""
    texts = [f"{x:.9e}f" if isinstance(x, float) else str(x) for x in np.ravel(values).tolist()]
    return f"{{{', '.join(texts)}}}" if np.ndim(values) else f"({texts[0]})"
