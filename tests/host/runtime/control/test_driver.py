import numpy as np
import pytest

import systolica as sy
from systolica.model.link import ModelLink
from systolica_hw.spec.encoding import decode
from systolica_hw.spec.registers import Activity, Register, Status


class RiggedLink(ModelLink):
    """The model, with registers that can be pinned and a pause before each command."""

    def __init__(self, config=None, pause=0, **pinned):
        super().__init__(config or sy.Config())
        self.pinned = {Register[name]: value for name, value in pinned.items()}
        self.pause, self.paused = pause, 0

    def read_register(self, offset):
        return self.pinned.get(offset, super().read_register(offset))

    def wait(self, cycles):
        self.paused += cycles
        return super().wait(cycles)

    def _step(self):
        if self.paused < self.pause:
            return False
        self.paused = 0
        return super()._step()


@pytest.mark.parametrize(
    ("link", "error", "message"),
    [
        ({"MAGIC": 0}, sy.DeviceError, "no Systolica device"),
        ({"ISA_VERSION": 9}, sy.DeviceError, "ISA version 9"),
        ({"config": sy.Config(rows=8)}, sy.ConfigError, "another configuration"),
    ],
)
def test_the_wrong_device_is_refused(link, error, message):
    with pytest.raises(error, match=message):
        sy.Device(backend=RiggedLink(**link))


def test_a_long_program_streams_through_a_short_ring(int8, program):
    dev, data = sy.Device(sy.Config(ring_commands=4), "model"), int8(100, 3)
    source, target, tile = dev.buffer(data), dev.empty((100, 3), np.int8), dev.scratchpad(3)
    for row in range(100):
        dev.stream.load(tile, source[row])
        dev.stream.store(target[row], tile)
        assert len(program(dev)) <= 4
    np.testing.assert_array_equal(target.numpy(), data)


def test_each_quarter_ring_and_each_engines_last_command_notify():
    dev = sy.Device(sy.Config(ring_commands=16), "model")
    for command in [sy.Load(), sy.Matmul(), *[sy.Load()] * 8]:
        dev.stream.enqueue(command)
    dev.stream.submit()
    notifying = [slot for slot in range(10) if decode(dev._link.read_memory(64 * slot, 64)).notify]
    assert notifying == [1, 3, 7, 9]


def test_a_fault_names_its_command_and_leaves_the_device_usable(dev):
    dev.stream.enqueue(sy.Load(address=0x8000))
    before = dev.stream.submit()
    dev.stream.enqueue(sy.Load(address=0xF000_0000))
    faulty = dev.stream.submit()
    dev.stream.enqueue(sy.Matmul())
    after = dev.stream.submit()
    message = r"DECERR in the load engine.*\n +load .* address=0xf0000000"
    for event in (faulty, after, faulty):
        with pytest.raises(sy.FaultError, match=message) as caught:
            event.wait()
        assert caught.value.fault is sy.Fault.DECERR
        assert decode(caught.value.command).address == 0xF000_0000
    assert before.done
    assert dev.matmul([[2]], [[3]]) == 6


def test_a_decode_fault_belongs_to_the_oldest_unfinished_command(dev):
    for command in (sy.Load(), sy.Matmul(n=5), sy.Load()):
        dev.stream.enqueue(command)
    event = dev.stream.submit()
    dev._link.write_memory(64, bytes(64))
    with pytest.raises(sy.FaultError, match=r"BAD_OPCODE in fetch or decode.*\n +matmul .*n=5"):
        event.wait()


def test_a_time_out_names_each_engines_state_and_command():
    link = RiggedLink(pause=float("inf"), ACTIVITY=Activity.BUS | Activity.WAIT_LOAD << 4)
    dev = sy.Device(backend=link)
    with pytest.raises(sy.DeviceTimeoutError) as caught:
        dev.matmul([[2]], [[3]])
    _, load, first, matrix, product, vector, store, _ = str(caught.value).splitlines()
    assert load == "load engine: BUS. It waits for main memory."
    assert matrix == "matrix engine: WAIT_LOAD. Its next command waits for a load."
    assert vector.startswith("vector engine: IDLE") and store.startswith("store engine: IDLE")
    assert first.split()[0] == "load" and "waits=load:0" in product
    link.pause = 0
    assert dev.matmul([[2]], [[3]]) == 6


def test_a_reset_that_cannot_complete_is_tried_again():
    link = RiggedLink()
    dev = sy.Device(backend=link)
    dev.stream.cancel()
    link.pinned[Register.STATUS] = Status.STOPPING
    with pytest.raises(sy.DeviceTimeoutError, match="did not reset"):
        dev.matmul([[2]], [[3]])
    link.pinned.clear()
    assert dev.matmul([[2]], [[3]]) == 6


@pytest.mark.parametrize("memory", [sy.MemoryModel(latency=5000), sy.MemoryModel(stall=0.99)])
def test_a_slow_memory_earns_more_patience(memory):
    with pytest.raises(sy.DeviceTimeoutError):
        sy.Device(backend=RiggedLink(pause=10**6)).matmul([[2]], [[3]])
    assert sy.Device(backend=RiggedLink(pause=10**6), memory=memory).matmul([[2]], [[3]]) == 6


def test_a_large_command_earns_more_patience():
    dev = sy.Device(backend=RiggedLink(pause=10**6))
    dev.stream.enqueue(sy.Load(shape=(1, 20000, 1, 1)))
    event = dev.stream.submit()
    event.wait()
    assert event.done


def test_an_interrupted_operator_leaves_nothing_behind(dev, int8, program, monkeypatch):
    def interrupt(cycles):
        raise KeyboardInterrupt

    free = dev.available(), dev.available(sy.Space.SCRATCHPAD)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(dev._link, "wait", interrupt)
        dev.matmul(int8(64, 64), int8(64, 64))
    assert not program(dev)
    assert (dev.available(), dev.available(sy.Space.SCRATCHPAD)) == free
    assert dev.matmul([[2]], [[3]]) == 6


def test_commands_that_a_fault_drops_before_their_submit_are_reported(dev):
    ones, tile, out = dev.buffer(np.ones(4, np.int8)), dev.scratchpad(4), dev.empty(4, np.int8)
    dev.stream.enqueue(sy.Load(address=2**31 + 64, chip_address=512))
    faulty = dev.stream.submit()
    dev.stream.load(tile, ones)
    with pytest.raises(sy.FaultError):
        faulty.wait()

    dev.stream.store(out, tile)
    with pytest.raises(sy.DeviceError, match=r"dropped before they were submitted.*DECERR"):
        dev.stream.submit()

    dev.stream.load(tile, ones)
    dev.stream.store(out, tile)
    assert out.numpy().tolist() == [1, 1, 1, 1]


def test_unwritten_main_memory_is_not_zero(dev):
    assert dev.empty(64, np.int8).numpy().any()


def test_waits_that_are_replaced_need_not_fit():
    with sy.Device("icebreaker", "model") as device, device.stream.recording() as commands:
        device.stream.enqueue(sy.Load(waits=(5, None, None, None)))
    assert commands == [sy.Load()]


@pytest.mark.parametrize("fields", [{"address": 1.5}, {"address": "1"}, {"shape": 4}])
def test_a_field_of_the_wrong_type_is_refused(dev, fields):
    with pytest.raises(sy.InputError, match=next(iter(fields))):
        dev.stream.enqueue(sy.Load(**fields))


def test_a_float_that_overflows_its_buffer_is_refused(dev):
    with pytest.raises(sy.InputError, match="must fit float16"):
        dev.buffer([70_000], np.float16)
