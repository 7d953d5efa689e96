"""What goes wrong around a device, on the generated Verilog rather than the model."""

import signal
import subprocess
import sys

import pytest

import systolica as sy
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.memory_model import Response
from systolica_hw.spec.registers import Register
from systolica_sim.backends import open_link

CONFIG = sy.load_config("icebreaker")

ENDLESS_PRODUCT = """
import signal, sys
import systolica as sy

# A shell starts a background job with this signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
with sy.Device("icebreaker", sys.argv[1]) as dev:
    try:
        # Two billion cycles of work.
        for _ in range(32):
            dev.stream.enqueue(sy.Matmul(m=(256, 1), k=(4096, 1, 1), n=1024))
        event = dev.stream.submit()
        print("running", flush=True)
        event.wait()
    except KeyboardInterrupt:
        print("interrupted")
"""


@pytest.fixture
def link():
    with open_link("verilator", CONFIG, sy.MemoryModel()) as link:
        yield link


@pytest.mark.parametrize(
    ("silent", "states", "stuck"),
    [
        # The store is never fetched: that read is behind the load's.
        (range(0x8000, 0x8004), ["BUS", "WAIT_LOAD", "IDLE"], ["load", "matmul", "store"]),
        (range(0x9000, 0x9004), ["IDLE", "IDLE", "BUS"], ["store"]),
    ],
    ids=["reads", "writes"],
)
def test_a_silent_memory_gives_a_time_out_that_names_each_engines_state(
    link, silent, states, stuck
):
    dev = sy.Device(CONFIG, link)
    link.set_response(silent, Response.SILENCE)
    dev.stream.enqueue(sy.Load(address=0x8000))
    dev.stream.enqueue(sy.Matmul())
    dev.stream.enqueue(sy.Store(space=sy.Space.ACCUMULATOR, address=0x9000))
    with pytest.raises(sy.DeviceTimeoutError) as caught:
        dev.stream.submit().wait()
    lines = str(caught.value).splitlines()
    assert [line.partition(".")[0] for line in lines if " engine: " in line] == [
        f"{engine} engine: {state}"
        for engine, state in zip(["load", "matrix", "store"], states, strict=True)
    ]
    assert [line.split()[0] for line in lines if line.startswith(" ")] == stuck

    link.set_response(silent, Response.OKAY)
    assert dev.matmul([[2]], [[3]]) == 6


@pytest.mark.parametrize("backend", ["verilator", "cocotb-icarus"])
def test_ctrl_c_stops_a_long_simulation(backend):
    command = [sys.executable, "-c", ENDLESS_PRODUCT, backend]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.3)
            child.send_signal(signal.SIGINT)
            # The limit only keeps a failure from being a hang.
            assert child.communicate(timeout=120)[0] == "interrupted\n"
            assert child.returncode == 0
        finally:
            child.kill()


def test_a_device_of_another_configuration_is_refused(link):
    other = CONFIG.replace(queue_depth=2)
    with pytest.raises(sy.ConfigError, match=f"its id is {CONFIG.id:#010x}.* is {other.id:#010x}"):
        sy.Device(other, link)


def test_a_command_for_another_configuration_is_refused_by_runtime_and_hardware(link):
    windowed = sy.Matmul(m=(2, 2))
    with sy.Device(CONFIG, link) as dev, pytest.raises(sy.InputError, match="windows = false"):
        dev.stream.enqueue(windowed)
    link.write_memory(link.read_register(Register.RING_BASE), encode(windowed))
    link.write_register(Register.DOORBELL, 1)
    assert link.wait(1000)
    assert link.read_register(Register.FAULT) == sy.Fault.NOT_BUILT


@pytest.mark.slow
def test_a_product_that_the_interlock_slows_is_no_time_out():
    with sy.Device(CONFIG.replace(ram_latency=2, adder_latency=3)) as dev, dev.measure():
        into_one_row = sy.Matmul(m=(256, 1), k=(256, 1, 1), n=4, accumulate=True, b_address=2048)
        dev.stream.enqueue(into_one_row)
    assert dev.last_run.cycles > 5 * 256 * 64
