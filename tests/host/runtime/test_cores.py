"""Several cores: barriers, what they may share, and rings that fill."""

import numpy as np
import pytest

import systolica as sy
from systolica.model.link import ModelLink
from systolica.runtime.control import driver
from systolica_hw.spec.registers import Activity, Register, core_offset

THREE = sy.Config(cores=3, ring_commands=16)
VERILATOR = pytest.param("verilator", marks=pytest.mark.slow)


@pytest.fixture(params=["model", VERILATOR])
def dev(request, three_cores):
    memory = sy.MemoryModel(latency=20, stall=0.2, size=1 << 20)
    with sy.Device(three_cores, request.param, memory) as device:
        yield device


@pytest.fixture
def model():
    with sy.Device(THREE, "model") as device:
        yield device


def copy(core, target, source):
    tile = core.scratchpad(source.shape)
    core.stream.load(tile, source)
    core.stream.store(target, tile)


def multiply(core, c, a, b):
    tiles, sums = (core.scratchpad(a.shape), core.scratchpad(b.shape)), core.accumulator(c.shape)
    for tile, source in zip(tiles, (a, b), strict=True):
        core.stream.load(tile, source)
    core.stream.matmul(sums, *tiles)
    tables = core.channels(c.shape[1])
    for table, value in (tables.multiplier, 1), (tables.shift, 9):
        core.stream.load(table, core.buffer(np.full(table.shape, value, np.int32)))
    core.stream.store(c, sums, rescale=sy.Rescale(tables.multiplier, tables.shift))


@pytest.mark.parametrize("dev", ["model", "cocotb-icarus", VERILATOR], indirect=True)
def test_a_barrier_orders_dependent_products_in_one_submission(dev, int8):
    x, w = int8(12, 12), int8(12, 12)
    a, b = dev.buffer(x), dev.buffer(w)
    hidden, out = dev.empty((12, 12), np.int8), dev.empty((12, 12), np.int8)
    with dev.measure():
        # Core 0 has by far the most of the first product, and the others need it for the second.
        for core, rows in zip(dev.cores, np.s_[:10, 10:11, 11:], strict=True):
            multiply(core, hidden[rows], a[rows], b)
        dev.barrier()
        for core in dev.cores:
            columns = slice(4 * core.index, 4 * core.index + 4)
            multiply(core, out[:, columns], hidden, b[:, columns])
        dev.submit()
    for _ in range(2):
        x = np.clip(x.astype(int) @ w + 256 >> 9, -128, 127)
    np.testing.assert_array_equal(out.numpy(), x)

    run = dev.last_run
    assert (run.macs, run.counters["macs"], run.commands) == (2 * 12**3, 2 * 12**3, 3 * 13)
    assert [core["macs"] for core in run.core_counters] == [144 * 14, 144 * 5, 144 * 5]
    assert run.utilization == (run.cycles and run.macs / (12 * run.cycles))


@pytest.mark.parametrize("order", ["by core", "by step"])
def test_programs_longer_than_the_rings_pass_data_round_through_barriers(dev, int8, order):
    data, steps = int8(3, 5), 20
    stages = dev.empty((steps + 1, 3, 5), np.int8)
    stages[0].write(data)
    turns = [(core, step) for core in range(3) for step in range(steps)]
    for number, step in turns if order == "by core" else sorted(turns, key=lambda turn: turn[1]):
        copy(dev.cores[number], stages[step + 1, number], stages[step, number - 1])
        dev.cores[number].stream.barrier()
    np.testing.assert_array_equal(stages[steps].numpy(), np.roll(data, steps, 0))


@pytest.mark.parametrize("dev", [VERILATOR], indirect=True)
def test_programs_enqueued_one_after_another_still_run_together(dev):
    def cycles(cores):
        with dev.measure():
            for core in cores:
                for _ in range(100):
                    core.stream.enqueue(sy.Matmul(m=(200, 1), c_stride=1))
        return dev.last_run.cycles

    assert 20_000 < cycles(dev.cores) < 1.03 * cycles(dev.cores[:1])


def test_the_host_holds_only_so_much_of_one_cores_program(model, program, monkeypatch):
    monkeypatch.setattr(driver, "BACKLOG_COMMANDS", 40)
    for _ in range(100):
        model.stream.enqueue(sy.Matmul())
        assert len(program(model)) <= 40
    # Behind a barrier that the others lack, waiting would be for ever.
    model.stream.barrier()
    for _ in range(100):
        model.stream.enqueue(sy.Matmul())
    for core in model.cores[1:]:
        core.stream.barrier()
    model.submit().wait()
    assert not program(model)


@pytest.mark.parametrize("start", ["submit", "stream", "read"])
def test_barriers_that_do_not_match_are_refused_and_earlier_work_is_kept(dev, int8, start):
    data = int8(4)
    source, kept, lost = dev.buffer(data), dev.empty(4, np.int8), dev.empty(4, np.int8)
    dev.barrier()
    copy(dev.cores[1], kept, source)
    earlier = dev.submit()
    for number in 0, 2, 2:
        dev.cores[number].stream.barrier()
    copy(dev.cores[2], lost, source)
    starts = {"submit": dev.submit, "stream": dev.cores[1].stream.submit, "read": lost.numpy}
    with pytest.raises(sy.InputError, match="core 0 has 1, core 1 has 0, core 2 has 2"):
        starts[start]()
    assert earlier.done
    dev.barrier()
    copy(dev.cores[2], lost, kept)
    np.testing.assert_array_equal(lost.numpy(), data)


def test_the_host_can_read_what_comes_before_an_unmatched_barrier(dev):
    out = dev.empty(2, np.int8)
    copy(dev.cores[1], out, dev.buffer([3, 4], np.int8))
    dev.cores[1].stream.barrier()
    assert out.numpy().tolist() == [3, 4]
    for number in 0, 2:
        dev.cores[number].stream.barrier()
    dev.submit().wait()


def test_a_tile_serves_only_its_own_core(model):
    tile = model.cores[1].scratchpad(4)
    with pytest.raises(sy.InputError, match=r"tile lies in core 1.* stream of core 0"):
        model.stream.load(tile, model.empty(4, np.int8))
    assert model.available(sy.Space.SCRATCHPAD) > model.cores[1].available(sy.Space.SCRATCHPAD)
    assert model.available() == model.cores[1].available()


@pytest.mark.parametrize(
    ("first", "second"), [("write", "read"), ("read", "write"), ("write", "write")]
)
def test_sharing_bytes_needs_a_barrier_or_a_wait(model, program, first, second):
    shared = model.empty((4, 8), np.int8)

    def touch(number, how, view):
        stream, tile = model.cores[number].stream, model.cores[number].scratchpad(view.shape)
        stream.load(tile, view) if how == "read" else stream.store(view, tile)

    touch(0, first, shared[:, :4])
    touch(1, second, shared[:, 4:])
    with pytest.raises(sy.InputError, match=f"core 2 would {second} bytes that core 0 {first}s"):
        touch(2, second, shared[3, 3:4])
    assert len(program(model)) == 2
    model.barrier()
    touch(2, second, shared[3, 3:4])
    model.submit().wait()
    touch(0, first, shared)


def test_the_host_waits_for_every_core(dev):
    source, out = dev.buffer([1, 2, 3], np.int8), dev.empty((3, 3), np.int8)
    for core in dev.cores:
        copy(core, out[core.index], source)
    source.write(0)
    assert out.numpy().tolist() == [[1, 2, 3]] * 3


@pytest.mark.parametrize("size", [64, 40_000])
def test_a_freed_buffer_is_not_reused_under_a_command(size, int8):
    with sy.Device(THREE, "model", sy.MemoryModel(size=1 << 16)) as dev:
        data, out, zeros = int8(size), dev.empty(8, np.int8), dev.buffer(np.zeros(8, np.int8))
        dev.barrier()
        with dev.buffer(data) as source:
            for _ in range(5):
                dev.stream.enqueue(sy.Matmul())
            copy(dev, out, source[:8])
        fresh = dev.empty(size, np.int8)
        # Only where there is no other room does the host wait, and get the same bytes.
        assert (fresh.address == source.address) == (size > 64)
        copy(dev.cores[1], fresh[:8], zeros)
        np.testing.assert_array_equal(out.numpy(), data[:8])


def test_a_fault_names_its_core_and_frees_those_at_a_barrier(dev):
    dev.cores[2].stream.enqueue(sy.Load(address=0xF000_0000))
    dev.barrier()
    message = r"DECERR in the load engine of core 2.*\n +load .* address=0xf0000000"
    with pytest.raises(sy.FaultError, match=message) as caught:
        dev.submit().wait()
    assert caught.value.core == 2
    dev.barrier()
    dev.submit().wait()


def test_a_time_out_names_each_core():
    class Deaf(ModelLink):
        def write_register(self, offset, value):
            if offset != core_offset(1) + Register.DOORBELL:
                super().write_register(offset, value)

    dev = sy.Device(THREE, Deaf(THREE))
    dev.barrier()
    with pytest.raises(sy.DeviceTimeoutError) as caught:
        dev.submit().wait()
    assert f"core 2, store engine: BARRIER. {Activity.BARRIER.doc}\n    barrier" in str(
        caught.value
    )
    assert "core 1, store engine: IDLE" in str(caught.value)


def test_a_barrier_is_nothing_on_one_core(program):
    with sy.Device(backend="model") as dev:
        dev.barrier()
        assert dev.cores == (dev,) and not program(dev)


def test_serial_commands_do_not_give_a_barrier_waits():
    with sy.Device(THREE, "model", serial=True) as dev, dev.stream.recording() as commands:
        dev.barrier()
        dev.submit().wait()
    assert sy.disassemble(commands) == "barrier"


def test_races_between_cores_end_at_a_barrier():
    store, load, barrier = sy.Store(address=64), sy.Load(address=64), sy.Barrier()
    (race,) = sy.find_races([[barrier, store], [barrier], [load, barrier, load]], THREE)
    assert (race.kind, race.cores, race.positions) == (sy.Hazard.RAW, (0, 2), (1, 2))
    assert "core 2, 2: load" in str(race)
    assert not sy.find_races([[store, barrier], [barrier, load], [barrier, load]], THREE)
    assert sy.find_races([store, load], THREE)
    assert not sy.find_races([store, barrier, load], THREE)
    with pytest.raises(sy.InputError, match="core 0 has 1, core 1 has 0"):
        sy.find_races([[barrier], [], []], THREE)
    with pytest.raises(sy.InputError, match="2 programs were given, with cores = 3"):
        sy.find_races([[], []], THREE)
