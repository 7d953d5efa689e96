"""Write the manual's tables of operators, from the registry and the importers' converters."""

import inspect
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import systolica as sy
from systolica.frontends.onnx.source import CONVERTERS as ONNX
from systolica.frontends.tflite.shapes import FOLDS
from systolica.frontends.tflite.source import CONVERTERS as TFLITE

PAGE = "operator-reference.md"


def sentence(documented: object) -> str:
    """A docstring of its own, in one line."""
    return " ".join((documented.__doc__ or "").split()).replace("|", "\\|")


def table(header: str, rows: Iterable[Iterable[str]]) -> str:
    """Markdown, for a header whose cells are between bars."""
    lines = [header, " | ".join("---" for _ in header.split("|")), *map(" | ".join, rows)]
    return "\n".join(f"| {line} |" for line in lines)


def arguments(kind: type) -> str:
    """Those after `name, x, output`."""
    signature = inspect.signature(kind)
    further = [p.replace(annotation=p.empty) for p in list(signature.parameters.values())[3:]]
    text = str(inspect.Signature(further))[1:-1]
    return f"`{text}`" if text else ""


def converters(entries: Mapping[str, object]) -> str:
    """A row for the kinds that take the same."""
    kinds: dict[str, list[str]] = {}
    for kind, converter in sorted(entries.items()):
        kinds.setdefault(sentence(converter), []).append(f"`{kind}`")
    return table("Operators | Notes", ([", ".join(each), text] for text, each in kinds.items()))


def page() -> str:
    """All of it."""
    public = {
        name: kind for name, kind in sorted(sy.ops.REGISTRY.items()) if name in sy.ops.__all__
    }
    rows = ([f"`{name}`", arguments(kind), sentence(kind)] for name, kind in public.items())
    folded = ", ".join(f"`{kind}`" for kind in sorted(FOLDS))
    return f"""# Operator reference

<!-- `make docs` writes this page from the registry and the converters. -->

## TFLite

Tensors are int8 or uint8, and a bias is int32. Weights have any zero point, and one scale or one
for each output channel. The fused activations are `RELU`, `RELU6` and `RELU_N1_TO_1`.
[Networks](networks.md#how-close-the-results-are) says how close the results are to LiteRT's.

{converters(TFLITE)}

Besides those that only rearrange elements, these are computed when compiling if all their inputs
are shapes or plain constants: {folded}.

## ONNX

An operator that computes must read from `DequantizeLinear`, and lead to `QuantizeLinear`, unless it
is one of the `QLinear` or `Integer` ones. Any operator on constants alone is computed when
compiling.

{converters(ONNX)}

## Graphs

These are in `sy.ops`, for [graphs built in Python](graphs.md). A node starts with
`name, x, output`. Tensors are int8 with one scale unless it says otherwise, though operators that
only move elements take any type. Images are NHWC. A `clamp` is the lowest and the highest stored
value. `weight_scales`, `bias` and `weight_zero_points` are one number, or one for each output.

{table("Operator | Further arguments | Gives", rows)}
"""


if __name__ == "__main__":
    Path(sys.argv[1], PAGE).write_text(page(), encoding="utf-8")
