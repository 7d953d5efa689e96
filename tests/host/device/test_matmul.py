from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica.model.arithmetic import rescale
from systolica_hw.support import progress


def exact(a, b):
    return np.matmul(np.asarray(a, np.int32), np.asarray(b, np.int32))


def assert_product(dev, a, b):
    np.testing.assert_array_equal(dev.matmul(a, b), exact(a, b), strict=True)


@settings(max_examples=60)
@given(st.data(), st.integers(1, 40), st.integers(1, 140), st.integers(1, 70), st.booleans())
def test_any_shape_is_exact_on_any_configuration(configs, data, m, n, k, epilogue):
    config = data.draw(configs)
    assume(m * n * k < min(100_000, 300 * config.rows * config.cols))
    dev, random = sy.Device(config, "model"), np.random.default_rng(0)
    a, b = random.integers(-128, 128, (m, k)), random.integers(-128, 128, (k, n))
    if epilogue:
        bias, multiplier = random.integers(-9999, 9999, n), random.integers(2**30, 2**31, n)
        result = dev.matmul(a, b, bias, sy.Rescale(multiplier, 40, zero_point=5))
        expected = rescale(exact(a, b) + bias, multiplier, 40, zero_point=5)
        np.testing.assert_array_equal(result, expected, strict=True)
    else:
        assert_product(dev, a, b)
    assert dev.last_run.macs == dev.last_run.counters["macs"] == m * n * k


@pytest.mark.parametrize("preset", ["default", "icebreaker"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((37, 71), (71, 53)),
        ((300, 1000), (1000, 7)),
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((3, 4, 5), (3, 5, 6)),
        ((4, 5), (3, 5, 6)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((2, 3, 4, 5), (2, 1, 5, 6)),
        ((0, 5), (5, 3)),
        ((4, 0), (0, 3)),
        ((4, 5), (5, 0)),
        ((0, 4, 5), (5, 3)),
        ((4, 5), (0, 5, 3)),
        ((0,), (0,)),
    ],
)
def test_shapes_behave_as_in_numpy(int8, preset, a, b):
    assert_product(sy.Device(preset, "model"), int8(*a), int8(*b))


@pytest.mark.parametrize(
    "dress",
    [
        np.asfortranarray,
        lambda x: x.tolist(),
        lambda x: x.astype(">i8"),
        lambda x: x.astype(np.uint64),
        lambda x: x.astype(object),
        lambda x: x[::-1, ::-1],
        lambda x: np.broadcast_to(x[0], x.shape),
    ],
)
def test_any_integer_array_is_accepted(dev, int8, dress):
    assert_product(dev, dress(int8(5, 6) & 127), dress(int8(6, 7) & 127))


def test_sums_wrap_as_int32(dev):
    a = np.full(131_072, -128, np.int8)
    assert dev.matmul(a, a) == -(2**31)
    assert dev.matmul([1], [1], bias=2**31 - 1) == -(2**31)


def test_with_no_k_the_epilogue_still_applies(dev, int8):
    assert dev.matmul(int8(2, 0), int8(0, 2), bias=[4, -8]).tolist() == [[4, -8]] * 2
    assert dev.matmul(int8(1, 0), int8(0, 2), [4, -8], sy.Rescale(1, 2, 1)).tolist() == [[2, -1]]
    assert dev.last_run.macs == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": [[1.0, 2.0]]}, "a must hold integers, not float64"),
        ({"a": [[True, False]]}, "a must hold integers, not bool"),
        ({"a": [[1, None]]}, "a must hold integers, not object"),
        ({"a": [[1, 2], [3]]}, "a is not an array"),
        ({"a": np.ma.array([[1, 2]], mask=[[0, 1]])}, "a has masked elements"),
        ({"a": [[1, 10**30]]}, r"a\[0, 1\] = 10{30} does not fit int8"),
        ({"b": np.array([[1, 2], [200, 3]], "u2")}, r"b\[1, 0\] = 200 does not fit int8"),
        ({"b": [[1, -129], [2, 3]]}, r"b\[0, 1\] = -129 .* it must be -128 to 127"),
        ({"a": 3}, "an operand needs at least one axis"),
        ({"a": [[1, 2, 3]]}, r"shapes \(1, 3\) and \(2, 2\) .* K is 3 in a, and 2 in b"),
        ({"a": np.ones((2, 1, 2), int), "b": np.ones((3, 2, 2), int)}, "do not broadcast"),
        ({"a_zero": 128}, "a_zero = 128 is not allowed: .* from -128 to 127"),
        ({"a": np.ones((1, 2), "u1"), "a_zero": -1}, "a_zero = -1 .* from 0 to 255"),
        ({"b_zero": [0, 128]}, r"b_zero\[1\] = 128 does not fit int8"),
        ({"b_zero": [1, 2, 3]}, r"b_zero has shape \(3,\)"),
        ({"schedule": "fast"}, "schedule must be a Schedule, not str"),
        ({"schedule": sy.Schedule(sy.Gemm(2, 2, 2))}, r"is for Gemm\(m=2, n=2, k=2\), not"),
        ({"schedule": sy.Schedule(sy.Gemm(1, 2, 2)), "tune": True}, "not both"),
        ({"tune": True}, "tuning measures cycles"),
        ({"bias": [1, 2, 3]}, r"bias has shape \(3,\): .* the result's 2 columns"),
        ({"bias": [[1], [2]]}, r"bias has shape \(2, 1\)"),
        ({"bias": [1, 2**31]}, r"bias\[1\] = 2147483648 does not fit int32"),
        ({"bias": 0.5}, "bias must hold integers"),
        ({"rescale": (1, 2)}, "rescale must be a Rescale, not tuple"),
        ({"rescale": sy.Rescale(1, [2, 3, 4])}, r"shift has shape \(3,\)"),
    ],
)
def test_bad_input_is_refused_with_its_cause(dev, arguments, message):
    with pytest.raises(sy.InputError, match=message):
        dev.matmul(**{"a": [[1, 2]], "b": [[1, 2], [3, 4]]} | arguments)


def test_an_epilogue_that_was_not_built_is_refused():
    with pytest.raises(sy.InputError, match="rescale_lanes = 0"):
        sy.Device("icebreaker", "model").matmul([1], [1], bias=1)


def test_a_job_that_cannot_fit_is_refused_before_its_values_are_read(dev):
    huge = np.broadcast_to(np.int64(999), (10**7, 10**7))
    with pytest.raises(sy.CapacityError, match="needs 600,000,000,000,000 bytes"):
        dev.matmul(huge, huge)


@pytest.mark.parametrize("spare_rows", [2, 40, 9000])
def test_tiles_that_the_user_holds_survive(dev, int8, spare_rows):
    data = int8(dev.config.scratchpad.rows - spare_rows, 16)
    tile, sums = dev.scratchpad(data.shape), dev.accumulator((1020, 16))
    buffer = dev.buffer(data)
    dev.stream.load(tile, buffer)
    assert_product(dev, int8(9, 20), int8(20, 18))
    buffer.write(0)
    dev.stream.store(buffer, tile)
    np.testing.assert_array_equal(buffer.numpy(), data)
    assert dev.available(sy.Space.ACCUMULATOR) == 64 * 1024 - sums.size * 4


def test_with_no_room_on_chip_the_cause_is_given(dev):
    with dev.accumulator((1024, 16)), pytest.raises(sy.CapacityError, match="free some tiles"):
        dev.matmul([1], [1])


@pytest.mark.parametrize(
    ("a", "b"), [((256, 256), (256, 256)), ((8, 32, 64), (64, 64)), ((64, 64), (8, 64, 32))]
)
def test_operands_that_fit_are_read_once(dev, int8, a, b):
    a, b = int8(*a), int8(*b)
    result, run = dev.matmul(a, b), dev.last_run
    assert run.commands < 400
    assert run.bytes_read == a.nbytes + b.nbytes + 64 * run.commands
    assert run.bytes_written == result.nbytes


def test_progress_rises_to_its_total(dev, int8):
    seen = []

    class Reporter:
        @contextmanager
        def task(self, description, total):
            self.total = total
            yield self

        def update(self, completed):
            seen.append(completed / self.total)

    with progress.reporting(Reporter()):
        dev.matmul(int8(256, 256), int8(256, 256))
    assert len(seen) > 4 and seen == sorted(seen) and seen[-1] == 1


@pytest.mark.parametrize("a_type", [np.int8, np.uint8])
@pytest.mark.parametrize("b_type", [np.int8, np.uint8])
@pytest.mark.parametrize("columns", [(), (37,)])
def test_zero_points_are_subtracted(dev, int8, a_type, b_type, columns):
    a, b = int8(20, 50).view(a_type), int8(50, 37).view(b_type)
    a_zero, b_zero = np.int8(-3).view(a_type), int8(*columns).view(b_type)
    expected = exact(a.astype(int) - a_zero, b.astype(int) - b_zero)
    np.testing.assert_array_equal(dev.matmul(a, b, a_zero=a_zero, b_zero=b_zero), expected)


def test_column_zeros_need_no_rescale_lanes(int8):
    dev, a, b = sy.Device(sy.Config(rescale_lanes=0), "model"), int8(3, 4), int8(4, 2)
    np.testing.assert_array_equal(dev.matmul(a, b, b_zero=[1, 2]), exact(a, b - np.array([1, 2])))


def test_with_no_k_zero_points_add_nothing(dev, int8):
    assert dev.matmul(int8(1, 0), int8(0, 2), [4, 8], a_zero=3, b_zero=[1, 2]).tolist() == [[4, 8]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"a_zero": 1}, "zero points"), ({"b_zero": [1, 2]}, "zero points"), ({}, "uint8")],
)
def test_number_formats_that_were_not_built_are_refused(arguments, message):
    b = np.array([[1, 2 if arguments else 200]], np.uint8)
    with pytest.raises(sy.InputError, match=f"{message} .* not built.* zero_points = false"):
        sy.Device("icebreaker", "model").matmul([[1]], b, **arguments)


@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_transposed_b_is_uploaded_as_it_lies(dev, int8, monkeypatch, batch):
    a, b, uploads, write = int8(20, 50), int8(*batch, 37, 50), [], sy.Buffer.write
    monkeypatch.setattr(sy.Buffer, "write", lambda *x: uploads.append(x[1]) or write(*x))
    assert_product(dev, a, b.mT)
    assert uploads[1].flags.c_contiguous and np.shares_memory(uploads[1], b)
