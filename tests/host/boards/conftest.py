import numpy as np

from systolica_hw.spec.batch import perform

from ..cli.conftest import cli
from ..tflite_models.builder import Builder

__all__ = ["Batching", "classifier", "cli"]


class Batching:
    """Gives any link a `batch`, as a serial port has, and notes each."""

    def __init__(self, link):
        self.link, self.batches = link, []

    def __getattr__(self, name):
        return getattr(self.link, name)

    def batch(self, accesses):
        self.batches.append(accesses)
        return perform(self.link, accesses)


def classifier():
    """A `.tflite` file of a convolution and two dense layers, with 20,304 weights, and an input."""
    b = Builder()
    x = b.conv(b.input(1, 12, 12, 2), 8, stride=(2, 2), padding="VALID", activation="RELU")
    y = b.dense(b.dense(x, 96, k=200, activation="RELU"), 10)
    return b.pack(y), np.random.default_rng(0).integers(-128, 128, (1, 12, 12, 2), np.int8)
