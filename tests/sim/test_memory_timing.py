"""What each simulator's memory does, as `bus_probe.v` sees it at the ports."""

import numpy as np
import pytest

from systolica_hw.spec.memory_model import MAX_BURSTS, Response
from systolica_sim.errors import SimulationError


def words(link, address, count):
    return np.frombuffer(link.read_memory(address, 4 * count), "<u4").tolist()


def test_default_timing(open_probe, backend):
    probe = open_probe(backend)
    probe.run(reads=20, writes=20, beats=4)
    assert probe["r_first"] - probe["ar_first"] == 32
    assert probe["b_final"] - probe["w_final"] == 32
    assert probe["r_final"] - probe["r_first"] == probe["w_final"] == 20 * 4 - 1


@pytest.mark.parametrize(("latency", "cycles"), [(0, 1), (1, 1), (2, 2), (1000, 1000)])
def test_latency(open_probe, latency, cycles):
    probe = open_probe("verilator", latency=latency)
    probe.run(reads=50, writes=1, beats=1)
    assert probe["r_first"] - probe["ar_first"] == probe["b_final"] - probe["w_final"] == cycles


def test_one_address_a_cycle_until_32_bursts_are_outstanding(open_probe):
    probe = open_probe("verilator", latency=500)
    probe.start(reads=100, writes=100)
    assert not probe.link.wait(100)
    assert probe["ar"] == probe["aw"] == probe["w"] == MAX_BURSTS == 32
    assert probe["aw_final"] == probe["w_final"] == 31
    assert probe.link.wait(10_000)


@pytest.mark.parametrize("bandwidth", [0.75, 3, 6])
def test_reads_and_writes_share_the_bandwidth_and_reads_go_first(open_probe, backend, bandwidth):
    probe, beats = open_probe(backend, bandwidth=bandwidth, latency=2), 96
    alone = 4 * beats / min(bandwidth, 4)
    # The memory starts with a beat saved, and the last beat's own time does not show.
    slack = 2 * 4 / bandwidth + 4
    probe.run(writes=beats // 8, beats=8)
    assert probe["b_final"] == pytest.approx(alone, abs=slack)
    probe.run(reads=beats // 8, writes=beats // 8, beats=8)
    assert probe["r_final"] == pytest.approx(alone, abs=slack)
    written_meanwhile = max(bandwidth - 4, 0) / 4
    assert probe["b_final"] == pytest.approx(alone * (2 - written_meanwhile), abs=2 * slack)
    assert (probe["r_sum"], probe["withdrawn"]) == (sum(range(beats)), 0)


def test_an_idle_memory_saves_only_one_beat(open_probe):
    probe = open_probe("verilator", bandwidth=0.25, latency=1000)
    probe.run(reads=1, beats=11)
    assert probe["r_final"] - probe["r_first"] == 10 * 16 - 1


def test_a_bandwidth_of_both_channels_together_limits_nothing(open_probe, backend):
    def times(**model):
        probe = open_probe(backend, stall=0.2, **model)
        probe.run(reads=10, writes=10, beats=4)
        return probe["r_final"], probe["b_final"]

    assert times(bandwidth=8) == times()


def test_data_may_precede_its_address(open_probe):
    probe = open_probe("verilator")
    probe.run(writes=2, beats=4, aw_delay=50)
    assert probe["w_final"] == 7
    assert probe["b_final"] - probe["aw_final"] == 32
    assert words(probe.link, 0, 8) == list(range(8))


def test_a_read_before_the_write_response_gets_the_old_data(open_probe, backend):
    probe = open_probe(backend)
    for ar_delay, expected in (25, 4 * 100), (40, 0 + 1 + 2 + 3):
        probe.link.write_memory(0, np.full(4, 100, "<u4").tobytes())
        probe.run(writes=1, reads=1, beats=4, ar_delay=ar_delay)
        assert probe["r_sum"] == expected


def test_only_strobed_bytes_are_written(open_probe, backend):
    probe = open_probe(backend)
    probe.link.write_memory(0, b"abcdefghijkl")
    probe.run(writes=1, beats=2, strobes=0b0101)
    assert probe.link.read_memory(0, 12) == b"\0b\0d\1f\0hijkl"


def test_stalls_lose_nothing_and_withdraw_no_offer(open_probe, backend):
    probe = open_probe(backend, stall=0.5)
    probe.link.write_memory(0, np.arange(120, dtype="<u4").tobytes())
    probe.run(reads=30, beats=4, slow=1)
    assert (probe["r_sum"], probe["withdrawn"]) == (sum(range(120)), 0)
    probe.run(address=4096, writes=30, beats=4, slow=1)
    assert words(probe.link, 4096, 120) == list(range(120))
    assert probe["withdrawn"] == 0
    assert probe["w_stalls"] > 60


def test_each_channel_stalls_with_the_given_probability(open_probe):
    probe = open_probe("verilator", stall=0.75, latency=1)
    stalls = []
    for _ in range(50):
        probe.run(reads=32, writes=32)
        stalls.append([probe[f"{channel}_stalls"] for channel in ("ar", "aw", "w")])
    assert np.mean(stalls, axis=0) / 32 == pytest.approx([3, 3, 3], rel=0.1)

    probe.link.set_response(probe.link.memory, Response.SILENCE)
    probe.start(reads=32, writes=32, beats=32)
    probe.link.wait(10_000)
    probe.link.set_response(probe.link.memory, Response.OKAY)
    released = probe["now"]
    assert probe.link.wait(10_000)
    assert (probe["r_final"] - released) / 1024 == pytest.approx(4, rel=0.1)
    assert (probe["b_final"] - released) / 32 == pytest.approx(4, rel=0.5)


def test_the_seed_decides_stalls_and_garbage(open_probe):
    def observe(seed):
        probe = open_probe("verilator", stall=0.5, seed=seed)
        probe.run(reads=100, beats=16)
        return probe["r_final"], probe["garbage"], probe.link.read_memory(0, 64)

    assert observe(0) == observe(0)
    assert all(one != other for one, other in zip(observe(0), observe(1), strict=True))


def test_errors(open_probe, backend):
    probe = open_probe(backend, base=4096, size=4096, latency=2)
    for outside in 0, 8192:
        probe.run(address=outside, reads=1, writes=1)
        assert probe["r_resp"] == probe["b_resp"] == Response.DECERR

    probe.link.write_memory(4096, b"\xff" * 12)
    for response, middle in (Response.SLVERR, 2**32 - 1), (Response.OKAY, 1):
        probe.link.set_response(range(4101, 4102), response)
        probe.run(address=4096, reads=1, writes=1, beats=3)
        assert probe["r_resp"] == probe["b_resp"] == response
        assert words(probe.link, 4096, 3) == [0, middle, 2]


def test_silence_lasts_until_it_is_lifted(open_probe, backend):
    probe = open_probe(backend, latency=2)
    probe.link.set_response(range(4, 8), Response.SILENCE)
    probe.start(reads=3, writes=3)
    assert not probe.link.wait(100)
    assert probe["r"] == probe["b"] == 1
    probe.link.set_response(range(4, 8), Response.OKAY)
    assert probe.link.wait(100)


@pytest.mark.parametrize(
    ("burst", "complaint"),
    [
        ({"reads": 1, "address": 4092}, "read burst of 2 beats at 0xffc crosses 4 KiB"),
        ({"writes": 1, "address": 2}, "write burst of 2 beats at 0x2 is not aligned"),
    ],
)
def test_a_malformed_burst_is_reported(open_probe, burst, complaint):
    with pytest.raises(SimulationError, match=complaint):
        open_probe("verilator").run(beats=2, **burst)
