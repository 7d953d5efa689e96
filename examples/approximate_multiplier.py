"""An approximate multiplier in every PE, and what it does to a product.

Run it, or give it to `systolica generate --cells`.
"""

import numpy as np
from amaranth import Module

import systolica as sy
from systolica import rtl


def map_cell(cell):
    """The PEs' multipliers ignore the two low bits of the weight."""
    if not isinstance(cell, rtl.Multiplier) or len(cell.b) != 8:
        return None
    m = Module()
    product = (cell.a * cell.b[2:].as_signed()).shift_left(2)
    m.d.comb += cell.product.eq(rtl.delayed(m, product, cell.latency, name="product"))
    return m


def main(backend="verilator"):
    config = sy.load_config("icebreaker").replace(cell_cols=1)
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 8, 8))
    with sy.Device(config, backend, cells=map_cell) as dev:
        c = dev.matmul(a, b)
    assert (c == a @ (b & ~3)).all()
    print(f"RMS error: {np.linalg.norm(c - a @ b) / np.linalg.norm(a @ b):.1%}")


if __name__ == "__main__":
    main()
