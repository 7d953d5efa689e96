"""Operators and models on data that stays on the device."""

import numpy as np
import pytest

import systolica as sy

from ..tflite_models.zoo import graph_of, inputs_for

RESCALE = sy.Rescale(1 << 30, 39)
CALLS = {
    "matmul": (lambda dev, *x, **k: dev.matmul(*x, rescale=RESCALE, **k), [(2, 9, 20), (20, 7)]),
    "conv2d": (lambda dev, *x, **k: dev.conv2d(*x, padding=1, **k), [(1, 5, 6, 4), (3, 3, 3, 4)]),
    "attention": (lambda dev, *x, **k: dev.attention(*x, 1e-4, **k), [(2, 9, 8)] * 3),
    "add": (sy.Device.add, [(4, 30), (30,)]),
    "max_pool": (lambda dev, x, **k: dev.max_pool(x, 2, **k), [(1, 6, 6, 5)]),
    "average_pool": (lambda dev, x, **k: dev.average_pool(x, 3, 1, 1, **k), [(1, 6, 6, 5)]),
    "softmax": (lambda dev, x, **k: dev.softmax(x, 0.1, **k), [(4, 30)]),
    "layer_norm": (sy.Device.layer_norm, [(4, 30)]),
    "activation": (lambda dev, x, **k: dev.activation(x, "relu", **k), [(4, 30)]),
}


def within_more(dev, array):
    """A view with an array's values, and all of the buffer that it is a part of."""
    whole = dev.buffer(np.pad(array, [(0, 0)] * (array.ndim - 1) + [(3, 2)], constant_values=77))
    return whole[..., 3:-2], whole


@pytest.mark.parametrize("name", CALLS)
def test_buffers_give_what_arrays_do(dev, int8, name):
    call, shapes = CALLS[name]
    arrays = [int8(*shape) for shape in shapes]
    expected, free = call(dev, *arrays), dev.available()
    result = call(dev, *map(dev.buffer, arrays))
    assert isinstance(result, sy.Buffer)
    np.testing.assert_array_equal(result.numpy(), expected, strict=True)
    result.free()
    assert dev.available() == free


@pytest.mark.parametrize("name", CALLS)
def test_views_are_read_and_written_in_place(dev, int8, name):
    call, shapes = CALLS[name]
    arrays = [int8(*shape) for shape in shapes]
    expected = call(dev, *arrays)
    out, whole = within_more(dev, np.zeros_like(expected))
    assert call(dev, *(within_more(dev, array)[0] for array in arrays), out=out) is out
    np.testing.assert_array_equal(out.numpy(), expected)
    assert (whole.numpy()[..., [0, 1, 2, -2, -1]] == 77).all()


def test_resident_weights_are_not_sent_again(dev, int8, monkeypatch):
    a, b, bias = int8(4, 300), int8(200, 300), np.arange(200, dtype=np.int32)
    weights, resident_bias, sent = dev.buffer(b), dev.buffer(bias), []
    write = dev._link.write_memory
    monkeypatch.setattr(dev._link, "write_memory", lambda *x: (sent.append(len(x[1])), write(*x)))
    assert (dev.matmul(a, weights.T, resident_bias) == a.astype(int) @ b.T + bias).all()
    assert sum(sent) < b.size / 4


def test_an_operator_waits_for_the_commands_that_fill_its_operand(dev, int8):
    a, tile, copy = int8(8, 8), dev.scratchpad((8, 8)), dev.empty((8, 8), np.int8)
    dev.stream.load(tile, dev.buffer(a))
    dev.stream.store(copy, tile)
    assert (dev.matmul(copy, copy).numpy() == a.astype(int) @ a).all()


def test_a_model_takes_and_gives_buffers(dev):
    graph = graph_of("reshapes")
    model, firsts, seconds = dev.load_model(graph), inputs_for(graph), inputs_for(graph, 1)
    results = [model(*map(dev.buffer, inputs)) for inputs in (firsts, seconds)]
    for inputs, buffers in zip((firsts, seconds), results, strict=True):
        for buffer, array in zip(buffers, model(*inputs), strict=True):
            np.testing.assert_array_equal(buffer.numpy(), array, strict=True)


def test_a_buffer_that_does_not_suit_is_refused(dev, int8):
    a, model = dev.buffer(int8(8, 8)), dev.load_model(graph_of("residual"))
    freed, foreign = dev.buffer(int8(8, 8)), sy.Device(backend="model").buffer(int8(8, 8))
    freed.free()
    for call, message in [
        (lambda: dev.matmul(a, dev.empty((8, 8), np.int32)), "b must hold int8, not int32"),
        (lambda: dev.matmul(a, a, out=a), r"the result is int32\[8, 8\]"),
        (lambda: dev.matmul(a, a, out=np.zeros((8, 8), np.int32)), "out must be a Buffer"),
        (lambda: dev.matmul(a, a, rescale=RESCALE, out=a), "out and a overlap"),
        (lambda: dev.matmul(a[:6, :6].pad(1), a), "padded view"),
        (lambda: dev.matmul(a, dev.scratchpad((8, 8))), "on the host or a Buffer"),
        (lambda: dev.matmul(a, freed), "freed"),
        (lambda: dev.matmul(a, foreign), "another device"),
        (lambda: model(a), r"must be int8\[1, 12, 12, 3\]"),
        (lambda: model(dev.empty((1, 12, 12, 4), np.int8)[..., :3]), "row-major"),
    ]:
        with pytest.raises(sy.InputError, match=message):
            call()


def test_a_batch_that_shares_weights_may_be_any_view(dev, int8):
    a, b, whole = int8(2, 8, 6), int8(6, 7), dev.empty((5, 2, 7), np.int32)
    expected = a[:, :5].astype(int) @ b
    for weights in b, dev.buffer(b), dev.buffer(b.T.copy()).T:
        assert (dev.matmul(dev.buffer(a)[:, :5], weights).numpy() == expected).all()
    dev.matmul(a[:, :5], b, out=whole.transpose(1, 0, 2))
    assert (whole.numpy().transpose(1, 0, 2) == expected).all()
