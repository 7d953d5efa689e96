import dataclasses

import numpy as np
import pytest

import systolica as sy


def test_rows_are_dense_unless_the_configuration_needs_them_aligned(dev):
    small = sy.Device("icebreaker", "model")
    buffers = [device.empty((3, 5), np.int8) for device in (dev, dev, small)]
    assert [buffer.strides for buffer in buffers] == [(5, 1), (5, 1), (8, 1)]
    assert all(buffer.address % 64 == 0 for buffer in buffers)
    assert dev.accumulator((3, 17)).strides == (128, 4)


def test_a_buffer_is_a_copy_in_the_devices_byte_order(dev):
    array = np.arange(6, dtype=">i4").reshape(2, 3).T
    buffer, expected = dev.buffer(array), array.astype("<i4")
    array[...] = 0
    np.testing.assert_array_equal(buffer.numpy(), expected, strict=True)


def test_tiles_lie_in_the_banks_that_were_asked_for(dev):
    assert dev.scratchpad(1, bank=2).address == 128 * 1024
    assert dev.scratchpad(100_000, bank=range(1, 3)).address == 64 * 1024
    assert dev.accumulator(1, bank=1).address == 32 * 1024


@pytest.mark.parametrize(
    ("allocate", "message"),
    [
        (lambda d: d.scratchpad(1, bank=4), "bank = 4 .* from 0 to 3"),
        (lambda d: d.scratchpad(1, bank=range(0, 4, 2)), "consecutive banks"),
        (lambda d: d.scratchpad(70_000, bank=0), "70,000 bytes do not fit .* has 65,536"),
        (lambda d: d.accumulator((1025, 1)), "do not fit in the accumulator"),
        (lambda d: d.channels(1025), "do not fit in the channel tables"),
        (lambda d: d.empty((2**40, 2**40), np.int8), "do not fit in main memory"),
        (lambda d: d.empty((2, -1), np.int8), "cannot be negative"),
        (lambda d: d.empty(2.5, np.int8), "is not a shape"),
        (lambda d: d.empty(2, "int7"), "is not a dtype"),
        (lambda d: d.buffer(["a"]), "holds integers or floats"),
        (lambda d: d.buffer([1, 300], np.int8), r"\[1\] = 300 does not fit int8"),
    ],
)
def test_a_wrong_allocation_is_refused(dev, allocate, message):
    with pytest.raises(sy.InputError, match=message):
        allocate(dev)


def test_a_measurement_counts_only_its_own_commands(dev):
    a, c, result = dev.scratchpad((4, 4)), dev.accumulator((4, 4)), dev.empty((4, 4), np.int32)
    source = dev.empty((4, 4), np.int8)
    dev.stream.load(a, source)
    with dev.measure():
        dev.stream.load(a, source)
        dev.stream.matmul(c, a, a)
        dev.stream.store(result, c)
    run = dev.last_run
    assert (run.cycles, run.utilization, run.macs, run.commands) == (None, None, 64, 3)
    assert (run.bytes_read, run.bytes_written) == (3 * 64 + 16, 64)
    assert dataclasses.asdict(run)["counters"]["macs"] == 64


def test_measurements_nest(dev, int8):
    with dev.measure():
        dev.matmul(int8(5, 6), int8(6, 7))
        dev.matmul(int8(5, 6), int8(6, 7))
        inner = dev.last_run
    assert (dev.last_run.macs, dev.last_run.bytes_read) == (420, 2 * inner.bytes_read)


def test_there_is_no_last_run_before_the_first(dev):
    with pytest.raises(sy.InputError, match="no last run"):
        _ = dev.last_run
