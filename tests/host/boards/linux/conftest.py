from contextlib import ExitStack

import pytest

import systolica as sy
from systolica.model.link import ModelLink
from systolica_sim.backends import open_link

from ...cli.conftest import cli  # noqa: F401
from .soc import BASE, SIZE, Soc


@pytest.fixture
def make_soc(tmp_path, monkeypatch):
    """Makes a `Soc`, which stands in for this computer's own sysfs and /dev."""
    with ExitStack() as opened:

        def make(config="icebreaker", simulator="verilator", stall=0.0, **options):
            config = sy.load_config(config) if isinstance(config, str) else config
            memory = sy.MemoryModel(base=BASE, size=SIZE, stall=stall)
            model = simulator == "model"
            hardware = ModelLink(config, memory) if model else open_link(simulator, config, memory)
            opened.callback(hardware.close)
            return Soc(tmp_path, monkeypatch, hardware, **options)

        yield make


@pytest.fixture
def soc(make_soc):
    return make_soc()
