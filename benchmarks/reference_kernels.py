"""LiteRT's reference kernels, whose results a `.tflite` model must give."""

from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def litert(path: Path, *inputs: np.ndarray) -> Interpreter:
    """The interpreter after an inference, with every tensor kept."""
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return interpreter


def first_output(interpreter: Interpreter) -> np.ndarray:
    """That of its last inference."""
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
