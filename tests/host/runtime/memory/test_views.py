import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from numpy.lib.stride_tricks import sliding_window_view

import systolica as sy

DATA = np.arange(60, dtype=np.int16).reshape(3, 4, 5)


def forwards(key):
    items = key if isinstance(key, tuple) else (key,)
    return all((item.step or 1) > 0 for item in items if isinstance(item, slice))


@given(
    basic_indices(DATA.shape, allow_newaxis=True).filter(forwards),
    st.sampled_from(["default", "icebreaker"]),
)
def test_reading_and_writing_a_slice_match_numpy(key, preset):
    buffer, expected = sy.Device(preset, "model").buffer(DATA), DATA.copy()
    np.testing.assert_array_equal(buffer[key].numpy(), DATA[key], strict=True)
    buffer[key].write(-DATA[key])
    expected[key] *= -1
    np.testing.assert_array_equal(buffer.numpy(), expected)


def test_transposes_and_windows_match_numpy(dev):
    buffer = dev.buffer(DATA)
    pairs = [
        (buffer.T, DATA.T),
        (buffer.transpose(1, -1, 0), DATA.transpose(1, -1, 0)),
        (buffer.transpose((0, 2, 1)), DATA.transpose(0, 2, 1)),
        (buffer.windows((2, 3), (0, 1)), sliding_window_view(DATA, (2, 3), (0, 1))),
        (buffer[0, 0].windows(3)[::2], sliding_window_view(DATA[0, 0], 3)[::2]),
    ]
    for view, expected in pairs:
        np.testing.assert_array_equal(view.numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda b: b[3], "index 3 is out of range for size 3"),
        (lambda b: b[0, 0, 0, 0], "too many indices"),
        (lambda b: b[::-1], "steps backwards"),
        (lambda b: b[[0, 1]], "not an index of a view"),
        (lambda b: b[True], "not an index of a view"),
        (lambda b: b[::0], "not an index of a view"),
        (lambda b: b.transpose(0, 0, 1), "names an axis twice"),
        (lambda b: b.transpose(0, 1), "not an order of 3 axes"),
        (lambda b: b.windows(4, 0), "a window of 4 does not fit an axis of 3"),
        (lambda b: b.windows(2, 0).write(0), "cannot be written"),
        (lambda b: b.pad(1).windows(2, 0), "cannot slide along a padded axis"),
        (lambda b: b.pad(1).numpy(), "a padded view is for loads and stores"),
        (lambda b: b.pad(-1), "widths = -1 is not allowed"),
        (lambda b: b.pad([1, 2, 3]), "cannot pad 3 axes"),
        (lambda b: b.write(40000), "values = 40000 does not fit int16"),
        (lambda b: b.write(0.5), "must hold integers, not float64"),
        (lambda b: b.write([1, 2]), r"shape \(2,\) does not broadcast to \(3, 4, 5\)"),
    ],
)
def test_a_wrong_use_is_refused(dev, use, message):
    with pytest.raises(sy.InputError, match=message):
        use(dev.buffer(DATA))


def test_the_host_waits_for_just_the_commands_that_conflict(dev, int8):
    data = int8(2, 8)
    source, target, tile = dev.buffer(data), dev.empty((2, 8), np.int8), dev.scratchpad(8)
    dev.stream.load(tile, source[0])
    dev.stream.store(target[0], tile)
    stored = dev.stream.submit()
    for _ in range(100):
        dev.stream.load(tile, source[1])
    rest = dev.stream.submit()

    np.testing.assert_array_equal(source.numpy(), data)
    target[1].write(0)
    assert not stored.done
    source[0].write(0)
    np.testing.assert_array_equal(target[0].numpy(), data[0])
    assert stored.done and not rest.done


def test_freed_memory_is_not_rewritten_under_a_command(dev, int8):
    data, target, tile = int8(8), dev.empty(8, np.int8), dev.scratchpad(8)
    with dev.buffer(data) as source:
        dev.stream.load(tile, source)
    assert dev.buffer(np.zeros(8, np.int8)).address == source.address
    dev.stream.store(target, tile)
    np.testing.assert_array_equal(target.numpy(), data)


def test_memory_lasts_as_long_as_any_view_of_it(dev):
    free = dev.available(sy.Space.SCRATCHPAD)
    corner = dev.scratchpad((32, 32))[0, 0]
    assert dev.available(sy.Space.SCRATCHPAD) == free - 1024
    del corner
    assert dev.available(sy.Space.SCRATCHPAD) == free


def test_freeing_ends_every_view(dev):
    buffer = dev.buffer(DATA)
    row = buffer[0]
    buffer.free()
    buffer.free()
    with pytest.raises(sy.InputError, match="has been freed"):
        row.numpy()


def test_a_view_is_reshaped_only_without_a_copy(dev, int8):
    values = int8(4, 6, 10)
    buffer = dev.buffer(values)
    np.testing.assert_array_equal(
        buffer[..., :5].reshape((24, 5)).numpy(), values[..., :5].reshape(24, 5)
    )
    with pytest.raises(sy.InputError, match=r"cannot take the shape \(4, 30\) without a copy"):
        buffer[..., :5].reshape((4, 30))
    with pytest.raises(sy.InputError, match="a padded view cannot be reshaped"):
        buffer.pad(1).reshape(576)
