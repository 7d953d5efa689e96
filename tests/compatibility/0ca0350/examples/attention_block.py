"""A transformer's attention block in int8: projections, attention, residual and layer norm."""

import math
from typing import NamedTuple

import numpy as np

import systolica as sy

HEADS, TOKENS, WIDTH = 4, 96, 128


class Quantised(NamedTuple):
    """int8 values, each of which stands for `step` times itself."""

    values: np.ndarray
    step: float

    @classmethod
    def of(cls, real: np.ndarray) -> "Quantised":
        step = abs(real).max() / 127
        return cls(np.rint(real / step).astype(np.int8), step)


def block(dev: sy.Device, x: Quantised, weights: dict, steps: dict, causal: bool) -> Quantised:
    """`layer_norm(x + attention(x) @ w_out)`. Every operator runs on the device."""

    def project(a: Quantised, name: str) -> Quantised:
        w = Quantised.of(weights[name])
        fraction, exponent = math.frexp(a.step * w.step / steps[name])
        rescale = sy.Rescale(int(fraction * 2**31), 31 - exponent)
        return Quantised(dev.matmul(a.values, w.values, rescale=rescale), steps[name])

    # The weights have a matrix for each head, so these are [heads, tokens, dim].
    q, k, v = (project(x, name) for name in "qkv")
    heads = dev.attention(
        q.values,
        k.values,
        v.values,
        score_scale=q.step * k.step / math.sqrt(WIDTH // HEADS),
        out_scale=v.step / steps["heads"],
        causal=causal,
    )
    out = project(Quantised(np.hstack(heads), steps["heads"]), "out")
    total = dev.add(x.values, out.values, scales=(x.step, out.step, steps["total"]))
    y = dev.layer_norm(
        total, weights["gamma"], weights["beta"], scale=steps["total"], out_scale=steps["y"]
    )
    return Quantised(y, steps["y"])


def real_block(x: np.ndarray, weights: dict, causal: bool) -> dict:
    """Every tensor of the same block in float64."""
    q, k, v = (x @ weights[name] for name in "qkv")
    powers = np.exp(q @ k.transpose(0, 2, 1) / math.sqrt(WIDTH // HEADS))
    powers = np.tril(powers) if causal else powers
    heads = powers / powers.sum(-1, keepdims=True) @ v
    out = np.hstack(heads) @ weights["out"]
    total = x + out
    units = (total - total.mean(-1, keepdims=True)) / np.sqrt(total.var(-1, keepdims=True) + 1e-5)
    y = units * weights["gamma"] + weights["beta"]
    return {"q": q, "k": k, "v": v, "heads": heads, "out": out, "total": total, "y": y}


def main(backend: str = "verilator", causal: bool = False) -> float:
    random = np.random.default_rng(0)
    x = random.normal(size=(TOKENS, WIDTH))
    weights = {
        name: random.normal(0, WIDTH**-0.5, (HEADS, WIDTH, WIDTH // HEADS)) for name in "qkv"
    } | {
        "out": random.normal(0, 4 * WIDTH**-0.5, (WIDTH, WIDTH)),
        "gamma": random.uniform(0.8, 1.2, WIDTH),
        "beta": random.normal(0, 0.1, WIDTH),
    }
    # Calibration: each tensor's step maps its largest real value to 127.
    real = real_block(x, weights, causal)
    steps = {name: abs(tensor).max() / 127 for name, tensor in real.items()}

    with sy.Device(backend=backend) as dev:
        y = block(dev, Quantised.of(x), weights, steps, causal)
    error = np.linalg.norm(y.values * y.step - real["y"]) / np.linalg.norm(real["y"])
    print(f"{TOKENS} tokens of width {WIDTH}: {error:.1%} RMS error, relative to float64")
    return float(error)


if __name__ == "__main__":
    main()
