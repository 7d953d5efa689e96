import re
from pathlib import Path

import pytest

from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.memory_model import MemoryModel
from systolica_sim.backends import BACKENDS
from systolica_sim.cocotb.process_link import CocotbProcessLink
from systolica_sim.verilator import VerilatorLink

PROBE = Path(__file__).with_name("bus_probe.v")


class Probe:
    """The registers of `bus_probe.v`, by their names in lower case."""

    def __init__(self, link):
        self.link = link
        numbers = re.findall(r"\b([A-Z_]+) = (\d+)[,;]", PROBE.read_text())
        self.offsets = {name.lower(): 4 * int(number) for name, number in numbers}

    def __getitem__(self, name):
        return self.link.read_register(self.offsets[name])

    def start(self, **settings):
        zeros = dict.fromkeys(["address", "reads", "writes", "ar_delay", "aw_delay", "slow"], 0)
        for name, value in (zeros | {"beats": 1, "strobes": 0xF} | settings | {"go": 1}).items():
            self.link.write_register(self.offsets[name], value)

    def run(self, **settings):
        self.start(**settings)
        assert self.link.wait(20_000)


@pytest.fixture
def open_probe():
    """Opens the bus probe on a backend, with the keywords of a `MemoryModel`."""
    links = []

    def open_probe(backend, **model):
        arguments = PRESETS["icebreaker"], MemoryModel(**model)
        if backend == "verilator":
            links.append(VerilatorLink(*arguments, verilog=PROBE))
        else:
            simulator = backend.removeprefix("cocotb-")
            links.append(CocotbProcessLink(*arguments, simulator, verilog=PROBE))
        return Probe(links[-1])

    yield open_probe
    for link in links:
        link.close()


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param
