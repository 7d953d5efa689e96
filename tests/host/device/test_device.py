import pytest

import systolica as sy
from systolica.model.link import ModelLink


class WatchedLink(ModelLink):
    closed = False

    def close(self):
        self.closed = True


def test_a_configuration_may_be_a_preset_or_a_file(tmp_path):
    (tmp_path / "small.toml").write_text("rows = 3")
    assert sy.Device("icebreaker", "model").config.rows == 4
    assert sy.Device(tmp_path / "small.toml", "model").config == sy.Config(rows=3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backend": "spice"}, "backend = 'spice' .* verilator, .* model, .* uio:DEVICE or a Link"),
        ({"backend": None}, "backend = None"),
        ({"config": {"rows": 4}}, "config must be a Config, a preset or a path, not dict"),
        ({"memory": 32}, "memory must be a MemoryModel, not int"),
        ({"memory": sy.MemoryModel(size=4096)}, "ring alone takes 16,384 bytes"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(sy.InputError, match=message):
        sy.Device(**{"backend": "model"} | arguments)


def test_a_given_link_stays_open_and_serves_another_device():
    link = WatchedLink(sy.Config())
    with sy.Device(backend=link) as first:
        first.stream.load(first.scratchpad(1), first.empty(1, "i1"))
        first.stream.submit()
    with sy.Device(backend=link) as second:
        assert second.matmul([[2]], [[3]]) == 6
    assert not link.closed


def test_an_opened_link_is_closed_after_an_exception(monkeypatch):
    monkeypatch.setattr("systolica.device.device.ModelLink", WatchedLink)
    with pytest.raises(KeyboardInterrupt), sy.Device(backend="model") as dev:
        raise KeyboardInterrupt
    assert dev._link.closed


def test_a_closed_device_says_so(dev):
    buffer, tile = dev.buffer([1], "i1"), dev.scratchpad(1)
    dev.stream.load(tile, buffer)
    event = dev.stream.submit()
    dev.close()
    uses = [buffer.numpy, event.wait, dev.stream.submit, lambda: dev.matmul([1], [1])]
    for use in [*uses, lambda: dev.stream.load(tile, buffer), lambda: dev.scratchpad(1)]:
        with pytest.raises(sy.DeviceError, match="closed"):
            use()


def test_the_size_check_needs_no_device_and_agrees_with_one(int8):
    memory = sy.MemoryModel(size=20480)
    dev = sy.Device(backend="model", memory=memory)
    sy.check_matmul((1, 1984), (1984, 1), memory=memory)
    assert dev.matmul(int8(1, 1984), int8(1984, 1)).shape == (1, 1)
    message = "needs 4,160 bytes of main memory, and the device has 4,096 free"
    with pytest.raises(sy.CapacityError, match=message):
        sy.check_matmul((1, 1985), (1985, 1), memory=memory)
    with pytest.raises(sy.CapacityError, match=message):
        dev.matmul(int8(1, 1985), int8(1985, 1))
