import errno
import os
import select
import shutil
import socket
import struct
from pathlib import Path

import numpy as np
import pytest

import systolica as sy
from systolica.boards.linux import uio
from systolica.boards.linux.sysfs import find_registers
from systolica.boards.linux.uio import UioLink
from systolica_hw.spec.memory_model import Response
from systolica_hw.spec.registers import Register

from ...tflite_models.zoo import graph_of, inputs_for
from .soc import BASE, SIZE, write_files

CONFIG = "icebreaker"
BOTH_BUFFERS = pytest.mark.parametrize("cached", [True, False], ids=["u-dma-buf", "second map"])


def check_products(dev, int8):
    """The second lies where the first did, so a stale line would show."""
    for _ in range(2):
        a, b = int8(37, 45), int8(45, 29)
        np.testing.assert_array_equal(dev.matmul(a, b), a.astype(np.int32) @ b)


def open_files():
    return len(list(Path("/proc/self/fd").iterdir()))


@BOTH_BUFFERS
@pytest.mark.parametrize("interrupt", ["wired", "absent", "unwired"])
def test_products_run_on_the_rtl(make_soc, int8, cached, interrupt):
    soc = make_soc(stall=0.2, cached=cached, interrupt=interrupt)
    with sy.Device(CONFIG, soc.backend) as dev:
        check_products(dev, int8)
        assert dev.last_run.cycles >= 37 * 45 * 29 / 16
        assert (dev.memory.base, dev.memory.size) == (BASE, SIZE)
        assert bool(soc.calls["interrupt"]) == (interrupt == "wired")
        assert bool(soc.calls["sleep"]) == (interrupt == "absent")


def test_every_interrupt_ends_a_wait(soc, int8):
    with sy.Device(CONFIG, soc.backend) as dev:
        soc.calls.clear()
        for _ in range(5):
            dev.matmul(int8(4, 4), int8(4, 4))
        assert (soc.calls["interrupt"] >= 5, soc.calls["timeout"]) == (True, 0)


def test_a_sleep_unmasks_the_interrupt_and_consumes_its_event(soc, monkeypatch):
    """With the real system calls, on a pair of sockets in place of the device's file."""
    device, kernel = socket.socketpair()
    with device, kernel, UioLink("uio2", "udmabuf0") as link, monkeypatch.context() as real:
        real.setattr(uio, "os", os)
        real.setattr(uio, "select", select)
        real.setattr(link, "_file", device.fileno())
        link._sleep(1e-5)
        kernel.send(struct.pack("i", 7))
        link._sleep(60)
        assert kernel.recv(16) == struct.pack("ii", 1, 1)
        assert select.select([device], [], [], 0)[0] == []


@pytest.mark.parametrize("skipped", ["_flush", "_invalidate"])
def test_the_cache_of_these_tests_notices_missing_maintenance(soc, int8, monkeypatch, skipped):
    monkeypatch.setattr(UioLink, skipped, lambda link, part: None)
    with pytest.raises(AssertionError), sy.Device(CONFIG, soc.backend) as dev:
        check_products(dev, int8)


def test_a_model_runs(make_soc):
    soc, graph = make_soc(config := sy.Config(ring_commands=16), "model"), graph_of("residual")
    with sy.Device(config, soc.backend) as dev, dev.load_model(graph) as model:
        result = model(*(inputs := inputs_for(graph)))
    np.testing.assert_array_equal(result, sy.evaluate(graph, *inputs)[graph.outputs[0]])


def test_several_cores_run(make_soc, three_cores, int8):
    with sy.Device(three_cores, make_soc(three_cores, "model").backend) as dev:
        check_products(dev, int8)


@BOTH_BUFFERS
def test_a_write_keeps_what_the_device_stored_in_the_same_lines(make_soc, cached):
    soc, random = make_soc(simulator="model", cached=cached), np.random.default_rng(0)
    with UioLink.parse(soc.backend.removeprefix("uio:")) as link:
        for start, size in [(0, 0), (5, 0), (3, 1), (0, 63), (1, 63), (63, 2), (64, 64), (7, 249)]:
            first, expected = BASE + SIZE - 256, bytearray(random.bytes(256))
            soc.run(soc.hardware.write_memory, first, bytes(expected))
            expected[start : start + size] = data = random.bytes(size)
            link.write_memory(first + start, data)
            assert soc.run(soc.hardware.read_memory, first, 256) == expected
            assert link.read_memory(first + start, size) == data
        with pytest.raises(sy.InputError, match="do not lie in the memory"):
            link.write_memory(BASE + SIZE - 1, b"ab")


def test_a_write_waits_for_stores_to_its_lines(make_soc, program):
    with sy.Device(backend=make_soc("default", "model").backend) as dev:
        buffer, tile = dev.empty((32, 4), np.int8), dev.scratchpad((1, 4), np.int8)
        dev.stream.load(tile, dev.buffer(np.int8([[1, 2, 3, 4]])))
        dev.stream.store(buffer[:1], tile)
        buffer[16].write(9)
        assert program(dev)
        buffer[15].write(7)
        assert not program(dev)
        assert buffer.numpy()[[0, 15, 16], 3].tolist() == [4, 7, 9]


def test_lines_that_an_earlier_program_left_dirty_are_flushed(soc):
    soc.contents[-1] = 1
    UioLink("uio2", "udmabuf0").close()
    assert not soc.cache.dirty


def test_a_fault_is_reported_and_the_device_recovers(soc, int8):
    with sy.Device(CONFIG, soc.backend) as dev:
        soc.hardware.set_response(soc.hardware.memory, Response.DECERR)
        with pytest.raises(sy.FaultError, match="DECERR"):
            check_products(dev, int8)
        soc.hardware.set_response(soc.hardware.memory, Response.OKAY)
        check_products(dev, int8)


def test_a_memory_that_never_answers_is_reported_and_the_files_are_closed(soc, int8, monkeypatch):
    monkeypatch.setattr("systolica.boards.linux.mapped._STOP_SECONDS", 0.01)
    before, dev = open_files(), sy.Device(CONFIG, soc.backend)
    soc.hardware.set_response(soc.hardware.memory, Response.SILENCE)
    with pytest.raises(sy.DeviceTimeoutError, match="no command has finished"):
        dev.matmul(int8(4, 4), int8(4, 4))
    with pytest.raises(sy.DeviceTimeoutError, match="may still write to the DMA buffer"):
        dev.close()
    assert open_files() == before


def test_closing_leaves_the_bus_quiet(soc):
    with sy.Device(CONFIG, soc.backend) as dev:
        tile, buffer = dev.scratchpad((64, 4), np.int8), dev.empty((64, 4), np.int8)
        for _ in range(4):
            dev.stream.load(tile, buffer)
        dev.submit()
        soc.hardware.wait(100)
        assert soc.hardware.read_register(Register.STATUS)
    assert not soc.hardware.read_register(Register.STATUS)


def test_a_closed_link_refuses_to_be_used(soc):
    before = open_files()
    with UioLink("uio2", "udmabuf0") as link:
        link.close()
    assert open_files() == before
    with pytest.raises(sy.DeviceError, match="closed"):
        link.read_memory(BASE, 1)


def test_only_one_link_has_a_device_or_a_buffer(soc):
    soc.add_uio("uio3", "second", 0xA001_0000)
    with sy.Device(CONFIG, soc.backend):
        with pytest.raises(sy.InputError, match="uio2 is in use"):
            sy.Device(CONFIG, soc.backend)
        with pytest.raises(sy.InputError, match="udmabuf0 is in use"):
            UioLink("second", "udmabuf0")
    sy.Device(CONFIG, soc.backend).close()


@pytest.mark.parametrize("name", ["uio2", "systolica", "systolica@a0000000", "{}/uio2", "{}/npu"])
def test_the_ways_to_name_a_device(soc, name):
    (soc.root / "dev/npu").symlink_to("uio2")
    backend = f"uio:{name}?buffer={{}}/udmabuf0".replace("{}", str(soc.root / "dev"))
    sy.Device(CONFIG, backend).close()


@pytest.mark.parametrize(
    "attributes",
    [
        {"addr": "0xa0001000", "size": "0x1000", "offset": "0x0"},
        {"addr": "0xa0000000", "size": "0x10000", "offset": "0x1000"},
    ],
    ids=["older kernel", "newer kernel"],
)
def test_registers_may_start_within_a_large_page(soc, monkeypatch, attributes):
    monkeypatch.setattr("mmap.PAGESIZE", 0x10000)
    write_files(soc.device / "maps/map0", **attributes)
    assert find_registers(soc.device)[1:] == (0, 0x1000, 0xA000_1000, 0x1000)


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        ("uio:", "name the UIO device"),
        ("uio:npu", r"no UIO device is called npu: there are uio0 \(axi-pmon\), uio2 \(systolica@"),
        ("uio:uio2", r"no second map .* uio:uio2\?buffer=udmabuf0"),
        ("uio:uio2?buffer=udmabuf1", "no DMA buffer is called udmabuf1: u-dma-buf has udmabuf0"),
        ("uio:uio2?buffer=", "write buffer=NAME"),
        ("uio:uio2?baud=9600", "'baud=9600' is no option"),
    ],
)
def test_a_wrong_backend_is_explained(soc, backend, message):
    with pytest.raises(sy.InputError, match=message):
        sy.Device(CONFIG, backend)


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("sys/class/uio", None, "there are none. .* of_id=generic-uio"),
        ("sys/class/u-dma-buf", None, "no buffers, or is not loaded"),
        ("sys/class/uio/uio0/name", "systolica", "several UIO devices .* uio0 .* uio2"),
        ("sys/class/uio/uio2/maps", None, "maps 0 bytes"),
        ("sys/class/uio/uio2/maps/map0/size", "0x100", "maps 256 bytes, but .* 4,096"),
        ("sys/class/u-dma-buf/udmabuf0/size", "lots", "size holds 'lots'"),
        ("sys/class/u-dma-buf/udmabuf0/size", "100", "too small: its 100 bytes"),
        ("sys/class/u-dma-buf/udmabuf0/size", str(2 * SIZE), "cannot map 131,072 bytes"),
        ("sys/class/u-dma-buf/udmabuf0/phys_addr", "0x800000000", "reach: with addr_bits = 20"),
        ("dev", None, "cannot open .*uio2: No such file"),
    ],
)
def test_a_system_that_is_set_up_wrongly_is_explained(soc, path, text, message):
    if text is None:
        shutil.rmtree(soc.root / path)
    else:
        (soc.root / path).write_text(text)
    before = open_files()
    with pytest.raises(sy.InputError, match=message):
        sy.Device(CONFIG, soc.backend)
    assert open_files() == before


def test_missing_permission_is_explained(soc, monkeypatch):
    def refuse(path, flags):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(uio.os, "open", refuse)
    with pytest.raises(sy.InputError, match=r"uio2: Permission denied \(run as root"):
        sy.Device(CONFIG, soc.backend)


def test_another_device_is_not_written_to(soc):
    with pytest.raises(sy.DeviceError, match="no Systolica device"):
        sy.Device(CONFIG, "uio:axi-pmon?buffer=udmabuf0")
    assert not any((soc.root / "dev/uio0").read_bytes())


def test_memory_may_give_the_timing_but_not_the_place(soc):
    with sy.Device(CONFIG, soc.backend, sy.MemoryModel(latency=80)) as dev:
        assert dev.memory == sy.MemoryModel(latency=80, base=BASE, size=SIZE)
    with pytest.raises(sy.InputError, match="base and size cannot be set"):
        sy.Device(CONFIG, soc.backend, sy.MemoryModel(size=4096))


def test_the_command_line_runs_a_layer_list(soc, cli):
    Path("two.csv").write_text("Layer,M,N,K\nfirst,5,6,7\nsecond,8,4,4\n")
    ended = cli("run", "two.csv", "--config", CONFIG, "--backend", soc.backend, "--json")
    assert (ended.status, ended.json["correct"], len(ended.json["layers"])) == (0, True, 2)
    assert soc.calls["interrupt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["4x4x4"], "Give the config.toml"),
        (["256x256x256", "--config", CONFIG], "main memory"),
        (["4x4x4", "--config", CONFIG, "--trace", "a.fst"], "cannot record a trace"),
    ],
)
def test_the_command_line_refuses_what_cannot_run(soc, cli, arguments, message):
    ended = cli("run", *arguments, "--backend", soc.backend)
    assert (ended.status, message in " ".join(ended.err.split())) == (2, True), ended.err
