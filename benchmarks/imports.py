"""Models as others have exported them, against their own runtimes and beside their targets.

The folder holds the `.tflite` files that `docs/networks.md` lists, with `resized_cat.bmp` and
`imagenet_labels.txt`. It needs the development dependencies, and downloads a ResNet-18.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import resnet18
from reference_kernels import first_output, litert
from targets import Row, show, systolica

import systolica as sy
from systolica.frontends.images import Normalisation, Picture
from systolica.frontends.onnx.calibration import quantise
from systolica.frontends.tflite.source import TfliteSource
from systolica.frontends.translation.translate import needed, translate

MOBILENETS = {
    "mobilenet_v1_0.25_128_quant": 1,
    "tf2_mobilenet_v2_1.0_224_ptq": 1,
    "mobilenet_v2_quantized_1x3x224x224": 0,
}
"""How far each may be from LiteRT, which approximates the softmax that two of them end in."""
MOBILENETS_V2 = [name for name in MOBILENETS if "v2" in name]
MOST_CYCLES = {"tf2_mobilenet_v2_1.0_224_ptq": 1_850_000}
DEEPLAB = "deeplab_mobilenet_edgetpu_slim_cityscapes_quant"
CUTS = {
    "traffic_model": ["raw_outputs/lstm_c", "raw_outputs/lstm_h", "concat", "convert_scores"],
    "movenet_single_pose_lightning_ptq": ["260", "277", "282", "285"],
}
PHOTOGRAPH, LABELS = Path("resized_cat.bmp"), Path("imagenet_labels.txt")
CATS = range(281, 286)
"""ImageNet's classes of the domestic cat."""
IMAGENET = Normalisation([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])


def distance(ours: np.ndarray, theirs: np.ndarray) -> int:
    """The largest difference."""
    return int(np.ceil(abs(ours.astype(float) - theirs).max()))


def on_photograph(path: Path, *options: str) -> tuple[dict[str, Any], np.ndarray]:
    """One command's report and result."""
    with tempfile.TemporaryDirectory() as folder:
        saved, photograph = Path(folder, "y.npy"), str(PHOTOGRAPH)
        report, _ = systolica("run", str(path), "--input", photograph, "-o", str(saved), *options)
        return report, np.load(saved)


def expected(path: Path) -> np.ndarray:
    """LiteRT's result for the photograph."""
    x = Picture(PHOTOGRAPH).values_for(sy.read_model(path).inputs[0], Normalisation())
    return first_output(litert(path, x))


def figures(report: dict[str, Any]) -> str:
    """A run's cost."""
    return f"{report['cycles']:,} cycles, {report['utilization']:.1%}"


def mobilenet(path: Path, most: int) -> Iterator[Row]:
    """On the RTL."""
    report, result = on_photograph(path, "--labels", str(LABELS))
    error, best = distance(result, expected(path)), report["top"][0][0]
    yield path.stem, figures(report), "equal to NumPy", report["correct"]
    if bound := MOST_CYCLES.get(path.stem):
        yield "  cycles", f"{report['cycles']:,}", f"at most {bound:,}", report["cycles"] <= bound
    yield "  from LiteRT", str(error), f"at most {most}", error <= most
    is_cat = best["number"] - (result.size - 1000) in CATS
    must = path.stem in MOBILENETS_V2
    yield "  top class", best["label"], "a cat" if must else "none", is_cat or not must


def deeplab(path: Path) -> Row:
    """On the model."""
    share = np.mean(on_photograph(path, "--backend", "model")[1] == expected(path))
    return f"{path.stem}, equal pixels", f"{share:.2%}", "at least 99%", share >= 0.99


def operators(path: Path, names: list[str]) -> Iterator[Row]:
    """A model up to some tensors, and then each of its operators alone, on LiteRT's inputs."""
    report, _ = systolica("run", str(path), "--outputs", ",".join(names), "--backend", "model")
    yield (
        f"{path.stem}, cut off",
        f"{len(report['layers'])} layers",
        "equal to NumPy",
        report["correct"],
    )
    source = TfliteSource(path.read_bytes())
    chosen, _ = needed(source, [source.find(name) for name in names])
    first, *state = sy.read_model(path, outputs=names).inputs
    # A recurrent model's state starts from zero.
    zeros = (tensor.quantise(np.zeros(tensor.shape)) for tensor in state)
    theirs = litert(path, Picture(PHOTOGRAPH).values_for(first, Normalisation()), *zeros)
    errors, chain = {}, []
    with sy.Device(backend="model") as dev:
        for position, operator in chosen.items():
            inputs = [
                key
                for key in dict.fromkeys(operator.inputs)
                if key and source.constant(key) is None
            ]
            source.operators, source.inputs, source.outputs = [operator], inputs, operator.outputs
            if operator.kind == "CAST":
                # Its floats exist only within a table, which the next operator completes.
                chain = [operator]
                continue
            if source.declared(inputs[0]).numbers.dtype == np.float32:
                source.operators, source.inputs = [*chain, operator], chain[0].inputs
            with dev.load_model(translate(source, source.outputs, {}).whole()) as model:
                results = model(*(theirs.get_tensor(int(key)) for key in source.inputs))
            pairs = zip(
                results if operator.outputs[1:] else [results], operator.outputs, strict=True
            )
            errors[position] = max(distance(x, theirs.get_tensor(int(key))) for x, key in pairs)
    worst = max(errors, key=errors.__getitem__)
    exact = sum(not error for error in errors.values())
    label = f"  worst of {len(errors)} operators, of which {exact} are exact ({chosen[worst].kind})"
    yield label, str(errors[worst]), "at most 1", errors[worst] <= 1


def refusal(path: Path) -> Row:
    """A model that cannot run."""
    report, _ = systolica("inspect", str(path))
    reasons = "; ".join(each["reason"] for each in report["operators"] if each["reason"])
    named = not report["supported"] and "not supported" in reasons and "variable int16" in reasons
    return path.stem, f"{reasons.count(';') + 1} reasons", "its operator and its state", named


def compiling(path: Path) -> Iterator[Row]:
    """The time and the memory of a whole command. No larger one may have run before it."""
    with tempfile.TemporaryDirectory() as folder:
        _, seconds = systolica("compile", str(path), "-o", str(Path(folder, "model.sy")))
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    yield f"compiling {path.stem}", f"{seconds:.1f} s", "under 10 s", seconds < 10
    yield "  memory", f"{megabytes:.0f} MB", "under 1,000 MB", megabytes < 1000


def residual_blocks(path: Path, count: int) -> Path:
    """A QDQ model of so many blocks, each of a convolution and a sum, with weights of its own."""
    random, node, nodes = np.random.default_rng(0), onnx.helper.make_node, []
    constants = {"scale": np.float32(0.05), "fine": np.float32(0.001), "zero": np.int8(0)}

    def rounded(name: str) -> str:
        nodes.append(node("QuantizeLinear", [name, "scale", "zero"], [f"{name}.q"]))
        nodes.append(node("DequantizeLinear", [f"{name}.q", "scale", "zero"], [f"{name}.r"]))
        return f"{name}.r"

    x = rounded("x")
    for n in range(count):
        constants[f"w{n}"] = random.integers(-127, 128, (32, 32, 3, 3), np.int8)
        nodes.append(node("DequantizeLinear", [f"w{n}", "fine"], [f"w{n}.r"]))
        nodes.append(node("Conv", [x, f"w{n}.r"], [f"c{n}"], pads=[1] * 4))
        nodes.append(node("Add", [x, rounded(f"c{n}")], [f"a{n}"]))
        x = rounded(f"a{n}")
    ends = ([onnx.helper.make_tensor_value_info(name, 1, (1, 32, 28, 28))] for name in ("x", x))
    tensors = [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "blocks", *ends, tensors)), path)
    return path


def growth() -> Row:
    """Reading and compiling, once the schedules that both models share have been chosen."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for count in 10, 50, 500:
            path, start = residual_blocks(Path(folder, "blocks.onnx"), count), time.process_time()
            sy.compile(path)
            seconds.append(time.process_time() - start)
    ratio = seconds[2] / seconds[1]
    return f"1,000 layers ({seconds[2]:.1f} s) ÷ 100", f"{ratio:.1f}×", "at most 12×", ratio <= 12


def resnet(path: Path) -> Iterator[Row]:
    """A float model through `--calibrate`, and its QDQ form, both on the RTL.

    The samples are the photograph's mirror image and four crops of that, and never itself.
    """
    x = Picture(PHOTOGRAPH).values_for(sy.Tensor("x", (1, 3, 224, 224), dtype="float32"), IMAGENET)
    mirrored = x[..., ::-1]
    crops = [mirrored[..., a : a + 112, b : b + 112] for a in (0, 112) for b in (0, 112)]
    samples = np.concat([mirrored, *(crop.repeat(2, 2).repeat(2, 3) for crop in crops)])
    session = onnxruntime.InferenceSession(path)
    name = session.get_inputs()[0].name
    wanted = int(session.run(None, {name: x})[0].argmax())
    numbers = [f"--{key}={value}" for key, value in vars(IMAGENET).items()]
    with tempfile.TemporaryDirectory() as folder:
        np.save(saved := Path(folder, "samples.npy"), samples)
        report, _ = on_photograph(
            path, "--calibrate", str(saved), "--labels", str(LABELS), *numbers
        )
        best, error = report["top"][0][0], report["layers"][-1]["rms_error"]
        label = f"{path.stem} calibrated, {error:.1%} RMS from the float model"
        yield label, best["label"], f"its top class, {wanted}", best["number"] == wanted
        yield "  that class", str(wanted), "a cat", wanted in CATS

        model = quantise(onnx.load(path), ({name: each[None]} for each in samples))
        onnx.save(model, qdq := Path(folder, "qdq.onnx"))
        report, ours = on_photograph(qdq, *numbers)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        (theirs,) = onnxruntime.InferenceSession(qdq, options).run(None, {name: x})
    cosine = np.vdot(ours, theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs)
    yield "  QDQ, cosine with ONNX Runtime", f"{cosine:.5f}", "at least 0.995", cosine >= 0.995
    yield "  QDQ", figures(report), "at most 8,200,000", report["cycles"] <= 8_200_000


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds the models")
    parser.add_argument(
        "--resnet", type=Path, help="your own export of docs/pytorch.md's ResNet-18"
    )
    arguments = parser.parse_args()
    exported = arguments.resnet and arguments.resnet.resolve()
    os.chdir(arguments.directory)

    def file(name: str) -> Path:
        return Path(f"{name}.tflite")

    rows = [row for name in MOBILENETS_V2 for row in compiling(file(name))]
    rows.append(growth())
    rows += (row for name, most in MOBILENETS.items() for row in mobilenet(file(name), most))
    rows += deeplab(file(DEEPLAB)), refusal(file("trained_lstm_int8"))
    rows += (row for name, outputs in CUTS.items() for row in operators(file(name), outputs))
    with tempfile.TemporaryDirectory() as folder:
        rows += resnet(exported or resnet18.export(Path(folder, "resnet18.onnx")))
    return show(rows)


if __name__ == "__main__":
    sys.exit(main())
