import runpy
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import systolica as sy
from systolica_hw.spec.memory_model import Response
from systolica_sim.backends import open_link

EXAMPLE = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "examples/c_driver/run.py"))
CONFIG = sy.load_config("icebreaker")


@pytest.fixture
def link():
    with closing(open_link("verilator", CONFIG, sy.MemoryModel(stall=0.2))) as opened:
        yield opened


@pytest.fixture
def driver(link):
    with EXAMPLE.compiled(CONFIG) as library:
        driver = EXAMPLE.Driver(library, link)
        assert driver.open() == "OK"
        yield driver


@pytest.mark.parametrize("preset", ["icebreaker", pytest.param("default", marks=pytest.mark.slow)])
def test_the_example_runs(preset, capsys):
    EXAMPLE.main(preset)
    assert capsys.readouterr().out == "open: OK\nmatmul: OK and exact\n"


def test_products_are_exact_while_the_doorbell_wraps(driver, int8):
    shapes = [(32, 32, 64), *((1 + turn % 5, 4 + turn % 3 * 4, 8) for turn in range(65))]
    assert 4 * len(shapes) > 2 * CONFIG.ring_commands
    for m, n, k in shapes:
        a, b = int8(m, k), int8(k, n)
        status, c = driver.matmul(a, b)
        assert status == "OK"
        np.testing.assert_array_equal(c, a.astype(int) @ b)


def test_shapes_that_the_chip_cannot_hold_are_refused(driver, int8):
    for m, n, k in (0, 4, 4), (4, 4, 3), (33, 32, 4), (32, 32, 68):
        assert driver.matmul(int8(m, k), int8(k, n))[0] == "BAD_SHAPE"


def test_a_fault_is_reported_and_opening_again_clears_it(driver, link, int8):
    a, b = int8(4, 4), int8(4, 4)
    link.set_response(range(EXAMPLE.B, EXAMPLE.B + 4), Response.SLVERR)
    assert driver.matmul(a, b)[0] == "FAULT"
    link.set_response(range(EXAMPLE.B, EXAMPLE.B + 4), Response.OKAY)
    assert driver.open() == "OK"
    np.testing.assert_array_equal(driver.matmul(a, b)[1], a.astype(int) @ b)


def test_another_configurations_header_is_refused(link):
    with EXAMPLE.compiled(CONFIG.replace(rows=8)) as library:
        assert EXAMPLE.Driver(library, link).open() == "WRONG_HARDWARE"
