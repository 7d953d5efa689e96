"""Stores from core to core, and the signals that the runtime derives for them."""

import numpy as np
import pytest

import systolica as sy
from systolica_hw.spec.memory_model import Response
from systolica_hw.spec.registers import Register, Status
from systolica_sim.backends import open_link

STALLING = sy.Chips(3, latency=20, width=3, stall=0.3)


@pytest.fixture(params=["model", "verilator"])
def backend(request):
    return request.param


@pytest.fixture
def ring(linked, backend):
    with sy.Device(linked, backend, chips=STALLING) as dev:
        yield dev


@pytest.fixture
def modelled(linked):
    with sy.Device(linked, "model", chips=3) as dev:
        yield dev


def loaded(core, values):
    tile = core.scratchpad(values.shape, values.dtype)
    core.stream.load(tile, core.buffer(values))
    return tile


def read(core, tile):
    core.stream.store(buffer := core.empty(tile.shape, tile.dtype), tile)
    return buffer


def kinds(commands):
    return [type(each).__name__ for each in commands]


def test_a_tile_goes_from_any_core_to_any_other(ring, int8):
    x, results = int8(5, 13), []
    for source in ring.cores:
        tile = loaded(source, x + source.index)
        for target in ring.cores:
            inner = target.scratchpad((7, 17))[1:6, 3:16]
            source.stream.store(inner, tile)
            results.append((read(target, inner), x + source.index))
    for buffer, expected in results:
        np.testing.assert_array_equal(buffer.numpy(), expected)


def test_a_remote_store_moves_nothing_over_the_bus(ring, int8):
    source, target = ring.cores[0], ring.cores[3]
    tile, far = loaded(source, int8(1000)), target.scratchpad(1000)
    with ring.measure():
        source.stream.store(far, tile)
    assert (ring.last_run.commands, ring.last_run.bytes_written) == (3, 0)
    assert ring.last_run.bytes_read == 3 * 64


def test_sums_are_rescaled_on_their_way_to_another_core(ring, int8):
    a, b, (source, target) = int8(3, 4), int8(4, 5), ring.cores[1:3]
    sums, channels, far = source.accumulator((3, 5)), source.channels(5), target.scratchpad((3, 5))
    source.stream.load(channels.multiplier, source.buffer(1, np.int32))
    source.stream.load(channels.shift, source.buffer(8, np.int32))
    source.stream.matmul(sums, loaded(source, a), loaded(source, b))
    source.stream.store(far, sums, rescale=sy.Rescale(channels.multiplier, channels.shift))
    expected = np.clip((a.astype(int) @ b + 128) >> 8, -128, 127)
    np.testing.assert_array_equal(read(target, far).numpy(), expected)


def test_a_tile_is_not_overwritten_before_its_reader_is_done(ring, int8):
    x, (source, target) = int8(20, 200), ring.cores[1:3]
    tiles, far = loaded(source, x), target.scratchpad(200)
    results = target.empty((20, 4, 200), np.int8)
    for row in range(20):
        source.stream.store(far, tiles[row])
        for copy in range(4):
            target.stream.store(results[row, copy], far)
    np.testing.assert_array_equal(results.numpy(), np.repeat(x[:, None], 4, axis=1))


def test_two_senders_write_a_tile_in_the_order_of_the_calls(ring, int8):
    x, (near, target, far) = int8(2, 300), (ring.cores[n] for n in (0, 1, 4))
    tile = target.scratchpad(300)
    far.stream.store(tile, loaded(far, x[0]))
    near.stream.store(tile[:100], loaded(near, x[1, :100]))
    np.testing.assert_array_equal(read(target, tile).numpy(), np.r_[x[1, :100], x[0, 100:]])


def test_cores_that_share_a_buffer_need_no_barrier(ring, int8):
    x, (first, second) = int8(500), ring.cores[2:4]
    shared, tile = read(first, loaded(first, x)), second.scratchpad(500)
    second.stream.load(tile, shared)
    np.testing.assert_array_equal(read(second, tile).numpy(), x)


def test_a_sender_that_nothing_holds_back_overflows_no_counter(linked, backend, int8):
    with sy.Device(linked, backend) as dev:
        x, (source, target) = int8(600, 4), dev.cores
        tiles, far = loaded(source, x), target.scratchpad((600, 4))
        with source.stream.recording() as sent, target.stream.recording() as taken:
            for row in range(600):
                source.stream.store(far[row], tiles[row])
            np.testing.assert_array_equal(read(target, far).numpy(), x)
    assert not sy.find_races([sent, taken], linked)
    assert 2 <= kinds(sent).count("Await") <= 3


def test_signals_come_from_data_and_only_where_it_is_shared(modelled):
    source, target = modelled.cores[:2]
    tile, far, other = source.scratchpad(8), target.scratchpad(8), target.scratchpad(8)
    with source.stream.recording() as sent, target.stream.recording() as taken:
        source.stream.store(far, tile)
        read(target, other)
        assert (kinds(sent), kinds(taken)) == (["Store", "Signal"], ["Store"])
        read(target, far)
        read(target, far)
        assert kinds(taken) == ["Store", "Await", "Store", "Store"]
        source.stream.store(far, tile)
    assert kinds(taken)[4:] == ["Signal"]
    assert kinds(sent)[2:] == ["Await", "Store", "Signal"]


def test_cycles_run_until_the_data_has_arrived(linked):
    def cycles(**link):
        with sy.Device(linked, chips=sy.Chips(2, **link)) as dev:
            with dev.measure():
                dev.stream.store(dev.cores[2].scratchpad(4096), dev.scratchpad(4096))
            return dev.last_run.cycles

    assert cycles(latency=1200) - cycles(latency=200) == 1000
    # Each burst of 16 beats has a header.
    assert cycles(width=1) - cycles(width=2) == pytest.approx(4096 * 17 / 16 / 2, abs=8)


def test_views_of_other_cores_and_chips_are_refused(modelled):
    near, far = modelled.cores[0], modelled.cores[2]
    with pytest.raises(sy.InputError, match=r"main memory of chip 1.*use send and receive"):
        near.stream.load(near.scratchpad(4), far.empty(4, np.int8))
    with pytest.raises(sy.InputError, match=r"core 0 of chip 1.*only a store may write"):
        near.stream.store(near.empty(4, np.int8), far.scratchpad(4))
    with pytest.raises(sy.InputError, match="passes through chip 0"):
        far.stream.enqueue(sy.Signal(hops=-2))


def test_chips_need_links():
    with pytest.raises(sy.InputError, match="ring of 2 chips needs links = true"):
        sy.Device(backend="model", chips=2)
    with pytest.raises(sy.InputError, match="at most 8"):
        sy.Device(sy.Config(links=True), "model", chips=9)
    with sy.Device(backend="model") as dev, pytest.raises(sy.InputError, match="links = false"):
        dev.stream.enqueue(sy.Signal())


def test_a_wait_cycle_is_refused_before_it_runs(ring, int8):
    first, second = ring.cores[1], ring.cores[2]
    for core, hops, other in (first, 1, 0), (second, -1, 1):
        core.stream.enqueue(sy.Await(counter=3))
        core.stream.enqueue(sy.Signal(hops=hops, core=other, counter=3))
    with pytest.raises(sy.InputError, match="would deadlock") as refusal:
        ring.submit()
    assert (
        "core 1 of chip 0 stops at its command 0, `await counter=3`\n        it waits for core 0 "
        "of chip 1 to reach its command 1, `signal core=1 hops=-1 counter=3`"
    ) in str(refusal.value)
    x = int8(9)
    first.stream.store(far := second.scratchpad(9), loaded(first, x))
    np.testing.assert_array_equal(read(second, far).numpy(), x)


def test_a_result_beyond_an_await_without_a_signal_is_refused(modelled):
    early = read(modelled, modelled.scratchpad(4))
    modelled.stream.enqueue(sy.Await())
    late = read(modelled, modelled.scratchpad(4))
    early.numpy()
    with pytest.raises(sy.InputError, match="no core sends it enough signals"):
        late.numpy()


def test_a_counter_that_the_runtime_has_taken_is_refused(modelled, int8):
    near, far, x = modelled.cores[0], modelled.cores[1], int8(9)
    near.stream.store(slot := far.scratchpad(9), loaded(near, x))
    for core, command in (near, sy.Signal(core=1, counter=31)), (far, sy.Await(counter=31)):
        with pytest.raises(sy.InputError, match="counter 31 of core 1 of chip 0 carries the"):
            core.stream.enqueue(command)
    np.testing.assert_array_equal(read(far, slot).numpy(), x)


def test_the_runtime_passes_over_a_counter_that_the_user_has_taken(modelled, int8):
    near, far, x = modelled.cores[0], modelled.cores[1], int8(9)
    near.stream.enqueue(sy.Signal(core=1, counter=31))
    near.stream.store(slot := far.scratchpad(9), loaded(near, x))
    with far.stream.recording() as commands:
        result = read(far, slot)
    assert commands[0].counter == 30
    np.testing.assert_array_equal(result.numpy(), x)


def test_a_compiled_program_never_takes_a_signal_that_the_user_has_left(modelled, int8):
    a, b = int8(4, 24), int8(24, 4)
    modelled.stream.enqueue(sy.Signal(core=1, counter=31))
    with pytest.raises(sy.InputError, match="counter 31 of core 1 of chip 0 holds a signal"):
        modelled.matmul(a, b, split="k")
    modelled.cores[1].stream.enqueue(sy.Await(counter=31))
    np.testing.assert_array_equal(modelled.matmul(a, b, split="k"), a.astype(np.int32) @ b)


def busy(dev, int8):
    """Has every chip send a lot to the next, and returns a check of the results."""
    x, results = int8(2000), []
    for source, target in zip(dev.cores[::2], [*dev.cores[3::2], dev.cores[1]], strict=True):
        source.stream.store(far := target.scratchpad(2000), loaded(source, x))
        results.append(read(target, far))
    return lambda: all((each.numpy() == x).all() for each in results)


def test_a_fault_on_one_chip_stops_all_and_they_run_again(ring, int8):
    check, core = busy(ring, int8), ring.cores[3]
    core.stream.enqueue(sy.Load(address=0xF000_0000, chip_address=8000))
    with pytest.raises(sy.FaultError, match="DECERR in the load engine of core 1 of chip 1") as e:
        ring.submit().wait()
    assert e.value.core == 3
    del check
    assert busy(ring, int8)()


def test_a_full_counter_is_a_fault(ring):
    for _ in range(256):
        ring.stream.enqueue(sy.Signal(core=1, counter=7))
    ring.stream.enqueue(sy.Signal(core=1, counter=8))
    ring.cores[1].stream.enqueue(sy.Await(counter=8))
    with pytest.raises(sy.FaultError, match="OVERFLOW in the links of core 1 of chip 0"):
        ring.submit().wait()


@pytest.fixture
def own_links(linked):
    with (
        open_link("verilator", linked, sy.MemoryModel(), chips=STALLING) as first,
        sy.Device(linked, first.links, chips=STALLING) as dev,
    ):
        yield dev, first.links


@pytest.mark.parametrize("cycles", [0, 150, 700, 2100])
def test_a_reset_of_one_chip_leaves_nothing_in_the_links(own_links, int8, cycles):
    dev, links = own_links
    busy(dev, int8)
    event = dev.submit()
    links[0].wait(cycles)
    links[1].write_register(Register.CONTROL, 1)
    with pytest.raises(sy.FaultError, match="LINK"):
        event.wait()
    assert not any(link.read_register(Register.STATUS) for link in links)
    assert busy(dev, int8)()


@pytest.mark.parametrize("cycles", [0, 700])
def test_a_link_that_goes_down_stops_every_chip(own_links, int8, cycles):
    dev, links = own_links
    busy(dev, int8)
    event = dev.submit()
    links[0].wait(cycles)
    links[1].set_link(False)
    for _ in range(300):
        statuses = [link.read_register(Register.STATUS) for link in links]
    assert all(status & Status.FAULTED for status in statuses)
    links[1].set_link(True)
    with pytest.raises(sy.FaultError, match="LINK"):
        event.wait()
    assert busy(dev, int8)()


def test_a_chip_that_lost_its_link_hears_of_a_later_reset_once_it_has_had_its_own(own_links, int8):
    dev, links = own_links
    for up in False, True:
        links[1].set_link(up)
        for _ in range(200):
            links[1].read_register(Register.STATUS)
    for chip in 0, 1, 1:
        links[chip].write_register(Register.CONTROL, 1)
        for _ in range(200):
            links[chip].read_register(Register.STATUS)
    dev.stream.cancel()
    assert busy(dev, int8)()


def test_a_time_out_names_who_waits_for_whom(own_links, int8):
    dev, links = own_links
    source, target = dev.cores[2], dev.cores[5]
    buffer, tile, far = source.buffer(int8(8)), source.scratchpad(8), target.scratchpad(8)
    silent = range(buffer.address, buffer.address + 8)
    links[1].set_response(silent, Response.SILENCE)
    source.stream.load(tile, buffer)
    source.stream.store(far, tile)
    message = "core 1 of chip 2 waits for core 0 of chip 1, which has yet to send signal"
    with pytest.raises(sy.DeviceTimeoutError, match=message):
        dev.submit().wait()
