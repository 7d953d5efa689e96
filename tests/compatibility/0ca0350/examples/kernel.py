"""A hand-written kernel: `x @ w`, with `w` kept on chip while blocks of `x` stream past it."""

import numpy as np

import systolica as sy

BLOCK = 32


def kernel(dev: sy.Device, y: sy.Buffer, x: sy.Buffer, w: sy.Buffer) -> sy.Event:
    """Enqueue `y = x @ w` and start it. No wait is written here: the runtime derives them all."""
    (m, k), n = x.shape, w.shape[1]
    # The array reads both operands in the same cycle only from different banks.
    weights = dev.scratchpad((k, n), bank=0)
    # With two of each, one block loads and another drains while the array works.
    inputs = dev.scratchpad((2, BLOCK, k), bank=1)
    sums = [dev.accumulator((BLOCK, n), bank=bank) for bank in (0, 1)]

    dev.stream.load(weights, w)
    for step, top in enumerate(range(0, m, BLOCK)):
        rows = min(BLOCK, m - top)
        a, c = inputs[step % 2, :rows], sums[step % 2][:rows]
        dev.stream.load(a, x[top : top + rows])  # LD
        dev.stream.matmul(c, a, weights)  # AO
        dev.stream.store(y[top : top + rows], c)  # ST
    return dev.stream.submit()


def main(backend: str = "verilator") -> None:
    random = np.random.default_rng(0)
    x = random.integers(-128, 128, (500, 96), dtype=np.int8)
    w = random.integers(-128, 128, (96, 48), dtype=np.int8)

    with sy.Device(backend=backend) as dev:
        y = dev.empty((500, 48), np.int32)
        with dev.measure():
            kernel(dev, y, dev.buffer(x), dev.buffer(w)).wait()
        np.testing.assert_array_equal(y.numpy(), x.astype(np.int32) @ w)
        print(f"exact: {dev.last_run.commands} commands, {dev.last_run.cycles} cycles")


if __name__ == "__main__":
    main()
