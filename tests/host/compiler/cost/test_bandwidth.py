import pytest
from hypothesis import given
from hypothesis import strategies as st

import systolica as sy
from systolica.compiler.cost.bandwidth import Bandwidth
from systolica.workloads import estimate_workload, parse_workload, run_workload


def measured_and_predicted(shape, config, bandwidth, backend="verilator"):
    workload, memory = parse_workload(shape), sy.MemoryModel(bandwidth=bandwidth)
    measured = run_workload(workload, config, backend, memory).total
    assert measured.correct
    return measured, estimate_workload(workload, config, memory).total


def test_a_later_transfer_gets_what_is_left():
    memory = Bandwidth()
    assert memory.take(10, cycles=20, full_cycles=15) == pytest.approx(20)
    assert memory.take(0, cycles=20, full_cycles=20) == pytest.approx(10 + 20 + 5)


def test_a_busy_bank_leaves_the_bandwidth_to_others():
    memory = Bandwidth()
    assert memory.take(0, 10, 10, slowed=[(4, 9, 0.0), (9, 11, 0.5)]) == pytest.approx(16)
    assert memory.take(0, 5, 5) == pytest.approx(9)


@given(st.lists(st.tuples(st.floats(0.01, 1e6), st.floats(0.01, 1)), min_size=1, max_size=20))
def test_no_byte_is_earned_twice(transfers):
    memory = Bandwidth()
    ends = [memory.take(0, cycles, cycles * share) for cycles, share in transfers]
    assert max(ends) >= 0.999_999 * sum(cycles * share for cycles, share in transfers)
    assert all(end >= 0.999_999 * cycles for end, (cycles, _) in zip(ends, transfers, strict=True))


@pytest.mark.parametrize("bandwidth", [2, 4, 8])
@pytest.mark.parametrize("shape", ["1x512x512", "128x128x16", "96x80x112"])
def test_a_bus_bound_product_takes_its_bytes_over_the_bandwidth(shape, bandwidth):
    measured, predicted = measured_and_predicted(shape, sy.Config(), bandwidth)
    least = (measured.bytes_read + measured.bytes_written) / bandwidth
    assert least == measured.limit <= measured.cycles <= 1.1 * least
    assert predicted.cycles == pytest.approx(measured.cycles, rel=0.03)


@pytest.mark.parametrize(("shape", "bandwidth"), [("128x128x128", 20), ("256x256x256", 8)])
def test_loads_that_starve_the_stores_are_predicted(shape, bandwidth):
    measured, predicted = measured_and_predicted(shape, sy.Config(), bandwidth)
    assert predicted.cycles == pytest.approx(measured.cycles, rel=0.03)


def test_both_simulators_agree_and_a_slow_memory_is_no_timeout():
    fast, slow = (
        measured_and_predicted("4x5x3", sy.Config(rows=3, cols=5), 0.25, backend)[0]
        for backend in ("verilator", "cocotb-icarus")
    )
    assert slow.cycles == pytest.approx(fast.cycles, abs=4 * 16 / 0.25)
    assert measured_and_predicted("4x5x3", sy.Config(rows=3, cols=5), 0.002)[0].cycles > 150_000


def test_every_cores_beats_count_where_equal_shares_lie_differently():
    config = sy.Config(rows=4, cols=4, cores=2, bus_bits=64, dataflow="os")
    counted, predicted = measured_and_predicted("8x200x200", config, 2, "model")
    assert predicted.bytes_read == pytest.approx(counted.bytes_read, rel=0.01)
