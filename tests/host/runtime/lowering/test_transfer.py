import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica.model.arithmetic import rescale


def contents(dev, tile):
    buffer = dev.empty(tile.shape, tile.dtype)
    dev.stream.store(buffer, tile)
    return buffer.numpy()


@st.composite
def padded_views(draw):
    shape = draw(st.lists(st.integers(1, 4), min_size=1, max_size=5))
    widths = [draw(st.sampled_from([(0, 0), (0, 0), (1, 0), (2, 3)])) for _ in shape]
    picks = [slice(None), slice(None), slice(1, None), slice(None, -1), slice(None, None, 2), 0, -1]
    key = tuple(draw(st.sampled_from(picks)) for _ in shape)
    order = draw(st.permutations(range(sum(isinstance(item, slice) for item in key))))
    return shape, widths, lambda array: array[(*key, ...)].transpose(order)


@settings(max_examples=200)
@given(padded_views(), st.integers(2, 4), st.booleans())
def test_any_view_loads_and_stores_as_in_numpy(case, dma_dims, sums):
    shape, widths, view = case
    dev = sy.Device(sy.Config(cols=3, accumulator_kib=512, dma_dims=dma_dims), "model")
    data = np.random.default_rng(0).integers(1, 100, shape).astype(np.int32 if sums else np.int8)
    expected = view(np.pad(data, widths, constant_values=-1))
    tile = dev.accumulator(expected.shape) if sums else dev.scratchpad(expected.shape)
    dev.stream.load(tile, view(dev.buffer(data).pad(widths)), fill=-1)
    np.testing.assert_array_equal(contents(dev, tile), expected)

    guarded = dev.buffer(np.zeros_like(np.pad(data, 1)))
    dev.stream.store(view(guarded[(slice(1, -1),) * data.ndim].pad(widths)), tile)
    written = np.zeros_like(np.pad(data, widths))
    view(written)[...] = expected
    inside = tuple(slice(low, low + size) for (low, _), size in zip(widths, shape, strict=True))
    np.testing.assert_array_equal(guarded.numpy(), np.pad(written[inside], 1))


def test_contiguous_axes_merge_even_under_padding(dev, int8, program):
    image = dev.buffer(int8(8, 8, 3))
    dev.stream.load(dev.scratchpad((8, 8, 3)), image)
    dev.stream.load(dev.scratchpad((10, 10, 3)), image.pad([(1, 1), (1, 1), (0, 0)]))
    dense, padded = program(dev)
    assert dense.shape == (192, 1, 1, 1)
    assert (padded.shape, padded.before) == ((30, 10, 1, 1), (3, 1, 0, 0))


@pytest.mark.parametrize(
    ("size", "widths", "commands"), [(150_000, 0, 3), (10, (9000, 5000), 4), (0, (5000, 10), 2)]
)
def test_what_exceeds_a_field_is_split(dev, int8, program, size, widths, commands):
    data = int8(size)
    source = dev.buffer(data).pad(widths)
    tile = dev.scratchpad(source.shape)
    dev.stream.load(tile, source, fill=7)
    assert len(program(dev)) == commands
    np.testing.assert_array_equal(contents(dev, tile), np.pad(data, widths, constant_values=7))


def test_a_stride_beyond_its_field_takes_a_command_a_row(program):
    dev = sy.Device(sy.Config(addr_bits=40), "model", sy.MemoryModel(size=2**34))
    corners, tile = dev.empty((2, 2**32), np.int8)[:, :2], dev.scratchpad((2, 2))
    corners[0].write([1, 2])
    corners[1].write([3, 4])
    dev.stream.load(tile, corners)
    assert len(program(dev)) == 2
    assert contents(dev, tile).tolist() == [[1, 2], [3, 4]]


def test_a_source_broadcasts(dev):
    tile = dev.accumulator((3, 20))
    dev.stream.load(tile, dev.buffer(np.arange(20, dtype=np.int32)))
    dev.stream.load(tile[:, 5], dev.buffer(np.int32(-1)))
    assert contents(dev, tile).tolist() == [[*range(5), -1, *range(6, 20)]] * 3


@pytest.mark.parametrize("columns", [slice(None), slice(5, 37), slice(1, None, 3)])
@pytest.mark.parametrize("width", [16, 40])
def test_an_epilogue_follows_the_columns_into_the_scratchpad(dev, width, columns):
    random = np.random.default_rng(0)
    sums, bias = random.integers(-5000, 5000, (2, 3, width), np.int32)
    multiplier, shift = random.integers(2**29, 2**31, width), random.integers(35, 38, width)
    tile, channels = dev.accumulator(sums.shape), dev.channels(width)
    tiles = (tile, channels.bias, channels.multiplier, channels.shift)
    for target, values in zip(tiles, (sums, bias[0], multiplier, shift), strict=True):
        dev.stream.load(target, dev.buffer(values, np.int32))

    part, options = channels[columns], {"zero_point": -3, "clamp": (-90, 80), "double_round": True}
    result = dev.scratchpad(tile[:, columns].shape)
    epilogue = sy.Rescale(part.multiplier, part.shift, **options)
    dev.stream.store(result, tile[:, columns], part.bias, epilogue)
    expected = rescale(sums + bias[0], multiplier, shift, **options)[:, columns]
    np.testing.assert_array_equal(contents(dev, result), expected)
