"""A product on a device of several chips: dealing out its operands, and collecting its result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiler.linked.shares import plain_shapes
from ..compiler.linked.split import NodeOf, compile_split
from ..compiler.schedule import Operator
from ..errors import DeviceError
from ..runtime.runtime import Runtime
from .loaded import Loaded, check_no_tiles, target_of

__all__ = ["run_split"]


def run_split(
    dev: Runtime,
    operator: Operator,
    node_of: NodeOf,
    operands: Mapping[str, NDArray[Any]],
    split: str | None,
) -> NDArray[Any]:
    """The result, from an array for each of the product's inputs. It sets `last_run`."""
    shapes = plain_shapes(operator)
    with dev.lock:
        check_no_tiles(dev, "a product over several chips")
        split, own, executable = compile_split(operator, node_of, target_of(dev), dev.chips, split)

        def part(name: str, chip: int) -> NDArray[Any]:
            if name in shapes:
                return np.asarray(operands[name].reshape(shapes[name])[getattr(own[chip], name)])
            return operands[name].reshape(-1)[own[chip].columns]

        inputs = [
            port.tensor.checked(
                part(port.tensor.name, executable.segments[port.segment].chip).reshape(
                    port.tensor.shape
                )
            )
            for port in executable.inputs
        ]
        with Loaded(dev, executable) as loaded:
            loaded.run(inputs, {})
            found = [loaded.view(port).numpy() for port in executable.outputs]
    if split == "k" and not all(np.array_equal(each, found[0]) for each in found):
        raise DeviceError("the chips' copies of the result differ, after their all-reduce")
    result = np.empty(shapes["c"], found[0].dtype)
    for share, values in zip(own, found, strict=True):
        result[share.c] = values.reshape(result[share.c].shape)
    return result
