"""A folder's int8 `.tflite` models on the default design, against LiteRT and beside their targets.

It needs the development dependencies.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from targets import Row, show

import systolica as sy
from systolica import networks

MOST_CYCLES = {"pretrainedResnet_quant.tflite": 75_000}


def largest_errors(dev: sy.Device, path: Path, count: int) -> dict[str, int]:
    """How far from LiteRT's reference kernels the output is, and a final softmax's input."""
    graph = networks.read_tflite(path)
    (source,), last = graph.inputs, graph.nodes[-1]
    results = {"output": graph.outputs[0]}
    if isinstance(last, networks.Softmax):
        results = {"logits": last.x, "softmax": last.output}
    litert = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    litert.allocate_tensors()
    index = {each["name"]: each["index"] for each in litert.get_tensor_details()}

    errors = dict.fromkeys(results, 0)
    with dev.load_model(networks.Graph([source], graph.nodes, list(results.values()))) as model:
        for seed in range(count):
            x = np.random.default_rng(seed).integers(-128, 128, source.shape, np.int8)
            litert.set_tensor(index[source.name], x)
            litert.invoke()
            arrays = model(x) if len(results) > 1 else [model(x)]
            for (name, tensor), array in zip(results.items(), arrays, strict=True):
                error = array.astype(int) - litert.get_tensor(index[tensor.name])
                errors[name] = max(errors[name], int(np.abs(error).max()))
    return errors


def costs(dev: sy.Device, path: Path) -> Iterator[Row]:
    """The cycles and the traffic, fused and not, and how well the cycles are predicted."""
    graph = networks.read_tflite(path)
    for fuse, label in (True, path.name), (False, f"{path.name} unfused"):
        with dev.load_model(graph, fuse=fuse) as model:
            model(np.zeros(graph.inputs[0].shape, np.int8))
        run, most = dev.last_run, MOST_CYCLES.get(label)
        target = f"at most {most:,}" if most else ""
        yield f"{label}, cycles", f"{run.cycles:,}", target, not most or run.cycles <= most
        yield f"{label}, utilization", f"{run.utilization:.1%}", "", True
        yield f"{label}, bytes moved", f"{run.bytes_read + run.bytes_written:,}", "", True
        error = sum(each.cycles for each in networks.predict(graph, fuse=fuse)) / run.cycles - 1
        yield f"{label}, estimate", f"{error:+.1%}", "within 3%", abs(error) <= 0.03


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds models of one input and one output")
    parser.add_argument("--inputs", type=int, default=20, help="how many random ones to compare")
    arguments = parser.parse_args()
    if not (paths := sorted(arguments.directory.glob("*.tflite"))):
        parser.error(f"{arguments.directory} holds no models")

    rows: list[Row] = []
    with sy.Device() as dev:
        for path in paths:
            for name, error in largest_errors(dev, path, arguments.inputs).items():
                most = int(name == "softmax")
                label = f"{path.name}, largest error of {name}"
                rows.append((label, str(error), f"at most {most}", error <= most))
            rows += costs(dev, path)
    return show(rows)


if __name__ == "__main__":
    sys.exit(main())
