"""An operator from outside the package: `|x - other|`, which finds motion between frames."""

from dataclasses import dataclass

import numpy as np

import systolica as sy


@sy.register
@dataclass(frozen=True, eq=False)
class AbsoluteDifference(sy.Op):
    """`|x - other|`, where all three tensors have one shape and one scale."""

    other: sy.Tensor

    def check(self):
        self.expect(np.int8, self.x, self.other, self.output)
        if len({self.x.scale, self.other.scale, self.output.scale}) > 1:
            raise sy.InputError("its tensors must have the same scale")
        if self.x.zero_point != self.other.zero_point:
            raise sy.InputError("its inputs must have the same zero point")
        if self.x.shape != self.other.shape:
            raise sy.InputError("its inputs must have the same shape")
        return self.x.shape

    def reference(self, x, other):
        return np.minimum(abs(x - other) + self.output.zero_point, 127)

    @property
    def parallel_axes(self):
        return range(len(self.output.shape))

    def emit(self, core, y, x, other):
        for result, a, b, smaller in sy.ops.blockwise(core, y, x, other, sums=1):
            core.stream.vector(smaller, a, b, "min")
            core.stream.vector(result, a, b, "max")
            core.stream.vector(result, result, smaller, "sub", zero_point=self.output.zero_point)


def motion_detector(shape: tuple[int, ...]) -> sy.Graph:
    """The largest change in each 4×4 patch since the frame before, which the device remembers."""
    frame = sy.Tensor("frame", shape, 1 / 255, -128)
    previous = sy.Tensor("previous", shape, 1 / 255, -128, state=True)
    change, motion = (sy.Tensor.unshaped(name, 1 / 255, -128) for name in ("change", "motion"))
    difference = AbsoluteDifference("difference", frame, change, previous)
    pool = sy.ops.MaxPool("pool", difference.output, motion, 4, stride=4)
    return sy.Graph([frame], [difference, pool], [pool.output], updates={previous: frame})


def main(backend: str = "verilator", config: sy.Config | None = None) -> None:
    frames = np.random.default_rng(0).integers(-128, 128, (3, 1, 32, 32, 16), dtype=np.int8)
    graph, values = motion_detector(frames[0].shape), None
    with sy.Device(config, backend) as dev, dev.load_model(graph) as model:
        for frame in frames:
            values = sy.evaluate(graph, frame, after=values)
            np.testing.assert_array_equal(model(frame), values[graph.outputs[0]])
        print(f"exact: {dev.last_run.commands} commands, {dev.last_run.cycles} cycles a frame")


if __name__ == "__main__":
    main()
