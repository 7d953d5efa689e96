"""A folder's int8 `.tflite` models on the default design, against LiteRT and beside their targets.

It needs the development dependencies.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from targets import Row, show

import systolica as sy
from systolica_sim.backends import open_link

MOST_CYCLES = {"pretrainedResnet_quant.tflite": 75_000, "kws_ref_model.tflite": 22_000}
LEAST_SPEED_UP = {"pretrainedResnet_quant.tflite": 2.8}
FOUR_CORES = sy.Config(rows=8, cols=8, cores=4)


def largest_errors(dev: sy.Device, path: Path, count: int) -> dict[str, int]:
    """How far from LiteRT's reference kernels the output is, and a final softmax's input."""
    graph = sy.read_model(path)
    (source,), last = graph.inputs, graph.nodes[-1]
    results = {"output": graph.outputs[0]}
    if isinstance(last, sy.ops.Softmax):
        results = {"logits": last.x, "softmax": last.output}
    litert = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    litert.allocate_tensors()
    index = {each["name"]: each["index"] for each in litert.get_tensor_details()}

    errors = dict.fromkeys(results, 0)
    with dev.load_model(sy.Graph([source], graph.nodes, list(results.values()))) as model:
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
    graph = sy.read_model(path)
    for fuse, label in (True, path.name), (False, f"{path.name} unfused"):
        with dev.load_model(graph, fuse=fuse) as model:
            model(np.zeros(graph.inputs[0].shape, np.int8))
        run, most = dev.last_run, MOST_CYCLES.get(label)
        target = f"at most {most:,}" if most else ""
        yield f"{label}, cycles", f"{run.cycles:,}", target, not most or run.cycles <= most
        yield f"{label}, utilization", f"{run.utilization:.1%}", "", True
        yield f"{label}, bytes moved", f"{run.bytes_read + run.bytes_written:,}", "", True
        error = model.executable.predict().cycles / run.cycles - 1
        yield f"{label}, estimate", f"{error:+.1%}", "within 3%", abs(error) <= 0.03


class TimedLink:
    """A device's link, which adds up the seconds that the simulator takes behind it."""

    def __init__(self, link: sy.Link) -> None:
        self._link, self.seconds = link, 0.0

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._link, name)

        def timed(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = member(*arguments)
            self.seconds += time.perf_counter() - start
            return result

        return timed if callable(member) else member


def host_share(path: Path) -> Row:
    """The share of a second inference on the RTL that the host's Python takes."""
    executable = sy.compile(path)
    x = np.zeros(executable.inputs[0].tensor.shape, np.int8)
    with closing(open_link("verilator", executable.config, sy.MemoryModel())) as simulator:
        link = TimedLink(simulator)
        with sy.Device(backend=link) as dev, dev.load_model(executable) as model:
            model(x)
            link.seconds, start = 0.0, time.perf_counter()
            model(x)
            share = 1 - link.seconds / (time.perf_counter() - start)
    return f"{path.name}, the host's share", f"{share:.1%}", "under 15%", share < 0.15


def cores(path: Path) -> Iterator[Row]:
    """Four cores of 8×8 beside one."""
    graph = sy.read_model(path)
    x = np.random.default_rng(0).integers(-128, 128, graph.inputs[0].shape, np.int8)
    cycles = []
    for config in FOUR_CORES.replace(cores=1), FOUR_CORES:
        with sy.Device(config) as dev, dev.load_model(graph) as model:
            np.testing.assert_array_equal(model(x), sy.evaluate(graph, x)[graph.outputs[0]])
            cycles.append(dev.last_run.cycles)
    speed_up, least = cycles[0] / cycles[1], LEAST_SPEED_UP.get(path.name, 1)
    label = f"{path.name}, 8×8 on four cores ({cycles[1]:,}) and on one ({cycles[0]:,})"
    yield label, f"{speed_up:.2f}×", f"at least {least}×", speed_up >= least


def dense_on_cores() -> Row:
    """A graph of one layer beside the bare product, on four cores."""
    a, b = np.random.default_rng(0).integers(-127, 128, (2, 256, 256), np.int8)
    node = sy.ops.Dense("dense", sy.Tensor("x", a.shape), sy.Tensor("y", a.shape, 2000), b, 1)
    with sy.Device(FOUR_CORES) as dev, dev.load_model(sy.Graph.of(node)) as model:
        np.testing.assert_array_equal(model(a), *node.evaluate(a))
        layer = dev.last_run.cycles
        dev.matmul(a, b)
        ratio = layer / dev.last_run.cycles
    label = f"a Dense of 256×256×256 on four cores ({layer:,}) ÷ the bare product"
    return label, f"{ratio:.3f}", "at most 1.03", ratio <= 1.03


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
    for path in paths:
        rows += host_share(path), *cores(path)
    return show([*rows, dense_on_cores()])


if __name__ == "__main__":
    sys.exit(main())
