"""timm's ResNet-18 as a float ONNX file, from its published weights and without PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "timm/resnet18.a1_in1k"
STAGES, BLOCKS = 4, 2


def export(path: Path) -> Path:
    """Download the weights, and write the network with its batch norms unfolded."""
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    nodes = []

    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [name := f"{kind}{len(nodes)}"], **attributes))
        return name

    def normalised(x: str, conv: str, norm: str, stride: int = 1) -> str:
        side = weights[f"{conv}.weight"].shape[-1]
        y = node("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[side // 2] * 4)
        parts = "weight", "bias", "running_mean", "running_var"
        return node("BatchNormalization", y, *(f"{norm}.{part}" for part in parts))

    x = node("Relu", normalised("x", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, block in np.ndindex(STAGES, BLOCKS):
        name, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
        y = node("Relu", normalised(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = normalised(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = normalised(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = node("Relu", node("Add", y, x))
    x = node("Flatten", node("GlobalAveragePool", x))
    logits = node("Gemm", x, "fc.weight", "fc.bias", transB=1)

    read = {key for each in nodes for key in each.input}
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, 3, 224, 224))],
        [helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, (1, 1000))],
        [numpy_helper.from_array(array, key) for key, array in weights.items() if key in read],
    )
    onnx.save(
        helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)]), path
    )
    return path
