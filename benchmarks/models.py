"""A folder's int8 `.tflite` models on the default design, against LiteRT and beside their targets.

It needs the development dependencies.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
from reference_kernels import first_output, litert
from targets import Row, TimedLink, python, show, systolica

import systolica as sy
from systolica_sim.backends import open_link

MOST_CYCLES = {"pretrainedResnet_quant.tflite": 75_000, "kws_ref_model.tflite": 22_000}
LEAST_SPEED_UP = {"pretrainedResnet_quant.tflite": 2.8}
FOUR_CORES = sy.Config(rows=8, cols=8, cores=4)
KEYWORD_SPOTTER = "kws_ref_model.tflite"
WITHOUT_TFLITE = "import sys; sys.modules['tflite'] = None; from systolica.cli import main; main()"


def largest_errors(dev: sy.Device, path: Path, count: int) -> dict[str, int]:
    """How far from LiteRT's reference kernels the output is, and a final softmax's input."""
    graph = sy.read_model(path)
    (source,), last = graph.inputs, graph.nodes[-1]
    results = {"output": graph.outputs[0]}
    if isinstance(last, sy.ops.Softmax):
        results = {"logits": last.x, "softmax": last.output}

    errors = dict.fromkeys(results, 0)
    with dev.load_model(sy.Graph([source], graph.nodes, list(results.values()))) as model:
        for seed in range(count):
            x = np.random.default_rng(seed).integers(-128, 128, source.shape, np.int8)
            theirs = litert(path, x)
            index = {each["name"]: each["index"] for each in theirs.get_tensor_details()}
            arrays = model(x) if len(results) > 1 else [model(x)]
            for (name, tensor), array in zip(results.items(), arrays, strict=True):
                error = array.astype(int) - theirs.get_tensor(index[tensor.name])
                errors[name] = max(errors[name], int(np.abs(error).max()))
    return errors


def costs(dev: sy.Device, path: Path) -> Iterator[Row]:
    """The cycles and the traffic, fused and not, and how well the cycles are predicted."""
    graph = sy.read_model(path)
    for fuse, label in (True, path.name), (False, f"{path.name} unfused"):
        with dev.load_model(graph, fuse=fuse) as model:
            model(np.zeros(graph.inputs[0].shape, np.int8))
        run, most = dev.last_run, MOST_CYCLES.get(label)
        target = f"at most {most:,}" if most else "none"
        yield f"{label}, cycles", f"{run.cycles:,}", target, not most or run.cycles <= most
        yield f"{label}, utilization", f"{run.utilization:.1%}", "none", True
        yield f"{label}, bytes moved", f"{run.bytes_read + run.bytes_written:,}", "none", True
        error = model.executable.predict().cycles / run.cycles - 1
        yield f"{label}, estimate", f"{error:+.1%}", "within 3%", abs(error) <= 0.03


def kept(path: Path) -> Row:
    """A compiled model on the RTL, in another folder and without the `tflite` extra."""
    x = np.random.default_rng(0).integers(-128, 128, sy.read_model(path).inputs[0].shape, np.int8)
    with tempfile.TemporaryDirectory() as folder:
        systolica("compile", str(path), "-o", str(Path(folder, "model.sy")))
        with chdir(folder):
            np.save("x.npy", x)
            python(
                "-c", WITHOUT_TFLITE, "run", "model.sy", "--input=x.npy", "-o", "y.npy", "--json"
            )
            y = np.load("y.npy")
    wrong = np.count_nonzero(y != first_output(litert(path, x)))
    return f"{path.name} as a .sy file, outputs unlike LiteRT's", str(wrong), "0", not wrong


def host_share(path: Path) -> Row:
    """The share of a second inference on the RTL that the host's Python takes."""
    executable = sy.compile(path)
    x = np.zeros(executable.inputs[0].tensor.shape, np.int8)
    with closing(open_link("verilator", executable.config, sy.MemoryModel())) as simulator:
        link = TimedLink(simulator)
        with sy.Device(backend=link) as dev, dev.load_model(executable) as model:
            model(x)
            link.seconds, start = 0.0, time.process_time()
            model(x)
            share = 1 - link.seconds / (time.process_time() - start)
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
    rows += (kept(path) for path in paths if path.name == KEYWORD_SPOTTER)
    return show([*rows, dense_on_cores()])


if __name__ == "__main__":
    sys.exit(main())
