"""Quantising a model, one block at a time, as some text goes through it in floats.

Weights get a scale for each row. A few channels of a layer's input are usually far larger than the
rest, so each is given a gain, which the weights undo. Keys and values get a scale for each channel,
which the layers on both sides of attention absorb.
"""

import math
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.support import progress

from ...ir import Tensor
from ...ops.wide.epilogue import GATES
from .architecture import Architecture
from .checkpoint import Affine, Checkpoint
from .quantised import Block, Linear, Quantised, wide_scale
from .tokenizer import Tokenizer

__all__ = ["quantise", "samples"]

Array = NDArray[Any]

_MOST_TOKENS, _LONGEST_SAMPLE, _RANDOM_TOKENS = 4096, 512, 256
_MOST_CHARACTERS = 16 * _MOST_TOKENS

# How far beyond the largest that calibration saw each may go. A decoder's queries have 16 bits.
_KEY_MARGIN, _VALUE_MARGIN, _FINE_MARGIN = 1.2, 1.3, 4


def samples(model: Architecture, tokenizer: Tokenizer, text: str | None) -> list[Array]:
    """Sequences of ids: those of a text, and random ones, which widen the ranges to any tokens."""
    if text is None:
        text = resources.files(__package__).joinpath("calibration.txt").read_text("utf-8")
    elif not text.strip():
        raise InputError("the text to calibrate on is empty")
    ids = tokenizer.encode(text[:_MOST_CHARACTERS])[:_MOST_TOKENS]
    drawn = np.random.default_rng(0).integers(model.vocabulary, size=_RANDOM_TOKENS).tolist()
    size = min(model.positions, _LONGEST_SAMPLE)
    return [
        np.array(each[n : n + size]) for each in (ids, drawn) for n in range(0, len(each), size)
    ]


def quantise(model: Architecture, checkpoint: Checkpoint, sequences: Sequence[Array]) -> Quantised:
    """A checkpoint's weights as int8, with the scales that some sequences of ids call for."""
    try:
        with np.errstate(over="raise", invalid="raise"):
            return _Calibration(model, checkpoint, sequences).quantised()
    except FloatingPointError:
        raise InputError("its values overflow float32 during calibration") from None


class _Calibration:
    """The tokens of all sequences are the rows of one array."""

    def __init__(
        self, model: Architecture, checkpoint: Checkpoint, sequences: Sequence[Array]
    ) -> None:
        self._model, self._checkpoint, self._ids = model, checkpoint, np.concat(sequences)
        self._places = np.concat([np.arange(len(each)) for each in sequences])
        self._arrays: dict[Tensor, NDArray[np.int8]] = {}
        self._stream_peak = math.sqrt(model.width * model.epsilon)
        reach = GATES[model.activation].reach
        self._knots = np.linspace(-2 * reach, 2 * reach, 4097)
        self._shares = GATES[model.activation].function(self._knots)

    def quantised(self) -> Quantised:
        model, checkpoint = self._model, self._checkpoint
        table, norm = checkpoint.embeddings(), checkpoint.norm("norm")
        self._stream_peak = max(self._stream_peak, _peak(table))
        x, embeddings, positions = table[self._ids], self._matrix("embeddings", table), None
        if not model.decoder:
            positions = checkpoint.positions()
            self._stream_peak += _peak(positions)
            x = self._in_stream(self._normalised(x + positions[self._places], norm))
        blocks = []
        with progress.task("Calibrating and quantising", model.layers) as task:
            for number in range(model.layers):
                x, block = self._block(number, x)
                blocks.append(block)
                task.advance()
        head, logit_peak = None, 1.0
        if model.decoder:
            x, layer = self._normalised(x, norm), checkpoint.head()
            head = self._linear("head", layer, x, _gain(x, layer.weight, two_digits=True))
            logit_peak = _peak(_applied(layer, x[:: max(len(x) // 64, 1)]))
        scales = wide_scale(self._stream_peak), wide_scale(logit_peak)
        return Quantised(model, embeddings, positions, norm, blocks, head, *scales, self._arrays)

    def _block(self, number: int, x: Array) -> tuple[Array, Block]:
        """A decoder normalises the input of each half of a block, and an encoder the output."""
        decoder, parts = self._model.decoder, list[Any]()
        for name, half in ("attention_norm", self._attention), ("mlp_norm", self._feed_forward):
            norm = self._checkpoint.norm(name, number)
            change, *quantised = half(number, self._normalised(x, norm) if decoder else x)
            x = self._in_stream(x + self._in_stream(change))
            x = x if decoder else self._in_stream(self._normalised(x, norm))
            parts += norm, *quantised
        return x, Block(*parts)

    def _attention(self, number: int, x: Array) -> tuple[Array, Linear, float, Linear]:
        model, group = self._model, self._model.heads // self._model.kv_heads
        qkv, output = (self._checkpoint.linear(name, number) for name in ("qkv", "output"))
        heads = _applied(qkv, x).reshape(len(x), -1, model.head_dim)
        q, k, v = np.split(heads, [model.heads, model.heads + model.kv_heads], axis=1)
        if model.decoder:
            # A rotation keeps the length of each pair, which so bounds it at every position.
            q_peak, k_peak = (
                np.tile(_peaks(np.hypot(*np.split(each, 2, -1))), 2) for each in (q, k)
            )
            k_steps = k_peak * _KEY_MARGIN / 127
            product = float((q_peak * k_steps.repeat(group, 0)).max()) * _FINE_MARGIN / 127
            q, k = self._turned(q), self._turned(k)
        else:
            # What all keys share changes no softmax.
            mean = k.mean(0)
            k = k - mean
            qkv.bias[q[0].size :][: mean.size] -= mean.ravel()
            q_peak, k_peak = (_peaks(each) * _KEY_MARGIN / 127 for each in (q, k))
            product = float((q_peak * k_peak).max())
            k_steps = np.sqrt(product * k_peak / q_peak)
        v_steps = _peaks(v) * _VALUE_MARGIN / 127
        # The steps of a query's channel and of a key's have the same product in all channels.
        steps = np.concat([product / k_steps.repeat(group, 0), k_steps, v_steps], axis=None)
        mixed, v_steps = self._mixed(q, k, v), v_steps.repeat(group, 0).ravel()
        last = self._linear(f"block{number}.output", output, mixed, _gain(mixed, output.weight))
        return (
            _applied(output, mixed),
            self._linear(f"block{number}.qkv", qkv, x, _gain(x, qkv.weight), 1 / steps),
            product / math.sqrt(model.head_dim),
            last._replace(gain=last.gain * v_steps),
        )

    def _feed_forward(self, number: int, x: Array) -> tuple[Array, Linear, float, Linear]:
        up, down = (self._checkpoint.linear(name, number) for name in ("up", "down"))
        inner, factors = _applied(up, x), np.ones(len(up.weight))
        gate = inner[:, : self._model.hidden]
        ungated = gate * inner[:, self._model.hidden :] if self._model.decoder else gate
        hidden = ungated * np.interp(gate, self._knots, self._shares).astype(np.float32)
        gain = _gain(hidden, down.weight, two_digits=self._model.decoder)
        if self._model.decoder:
            # The gated half takes over the gain, at a size like that of the gate.
            gain *= (_peak(gate) or 1) / (_peak(inner[:, self._model.hidden :] * gain) or 1)
            factors[self._model.hidden :] = gain
        last = self._linear(f"block{number}.down", down, hidden, gain)
        if self._model.decoder:
            last = last._replace(gain=1, input_scale=wide_scale(_peak(ungated * gain)))
        first = self._linear(f"block{number}.up", up, x, _gain(x, up.weight), factors)
        return _applied(down, hidden), first, wide_scale(_peak(gate)), last

    def _linear(self, name: str, layer: Affine, x: Array, gain: Array, factors: Any = 1) -> Linear:
        """A layer that takes `x * gain`, and gives its results times some factors."""
        weights = self._matrix(name, layer.weight / gain, factors)
        return Linear(weights, layer.bias * factors, gain, wide_scale(_peak(x * gain)))

    def _matrix(self, name: str, weights: Array, factors: Any = 1) -> Tensor:
        steps = np.abs(weights).max(1) / 127
        tensor = Tensor(name, weights.shape, steps.astype(np.float64) * factors, axis=0)
        scaled = weights / np.where(steps > 0, steps, 1)[:, None]
        self._arrays[tensor] = np.rint(scaled, out=scaled).astype(np.int8)
        return tensor

    def _in_stream(self, x: Array) -> Array:
        self._stream_peak = max(self._stream_peak, _peak(x))
        return x

    def _normalised(self, x: Array, norm: Affine) -> Array:
        x = x if self._model.decoder else x - x.mean(1, keepdims=True)
        roots = np.sqrt(np.square(x).mean(1, keepdims=True) + self._model.epsilon)
        return np.asarray(x / roots * norm.weight + norm.bias)

    def _turned(self, heads: Array) -> Array:
        turns = np.exp(1j * np.outer(self._places, self._model.frequencies)).astype(np.complex64)
        first, second = np.split(heads, 2, -1)
        pairs = (first + 1j * second) * turns[:, None]
        return np.concat([pairs.real, pairs.imag], axis=-1)

    def _mixed(self, q: Array, k: Array, v: Array) -> Array:
        """Attention within each sequence, with the heads of a token side by side."""
        starts, found = np.flatnonzero(self._places == 0)[1:], []
        k, v = (each.repeat(q.shape[1] // k.shape[1], 1) for each in (k, v))
        for queries, keys, values in zip(
            *(np.split(each, starts) for each in (q, k, v)), strict=True
        ):
            scores = queries.transpose(1, 0, 2) @ keys.transpose(1, 2, 0) / math.sqrt(q.shape[2])
            if self._model.decoder:
                scores += np.triu(np.full(scores.shape[1:], -np.inf, np.float32), 1)
            powers = np.exp(scores - scores.max(-1, keepdims=True))
            heads = powers @ values.transpose(1, 0, 2) / powers.sum(-1, keepdims=True)
            found.append(heads.transpose(1, 0, 2).reshape(len(queries), -1))
        return np.concat(found)


def _applied(layer: Affine, x: Array) -> Array:
    return np.asarray(x @ layer.weight.T + layer.bias)


def _peak(values: Array) -> float:
    return float(max(values.max(), -values.min()))


def _peaks(values: Array) -> Array:
    """Each channel's largest magnitude."""
    return _floored(np.abs(values).max(0).astype(np.float64))


def _floored(sizes: Array) -> Array:
    """Sizes to divide by. A channel that was silent in calibration may not always be."""
    return np.asarray(np.maximum(sizes, sizes.mean() / 100 or 1))


def _gain(x: Array, weights: Array, *, two_digits: bool = False) -> Array:
    """That which gives a channel the same typical size in the inputs as in the weights.

    Each row of both is rounded relative to its own largest element, so sizes are too. Inputs with
    two digits lose little in that, so more of their unevenness is left to them.
    """

    def typical(rows: Array) -> Array:
        largest = np.abs(rows).max(1, keepdims=True)
        return _floored(np.sqrt(np.square(rows / np.where(largest > 0, largest, 1)).mean(0)))

    uneven = np.sqrt(typical(x)) if two_digits else typical(x)
    return np.asarray(np.sqrt(typical(weights) / uneven), np.float32)
