"""Whole models on the boards' presets for networks: on the iCEBreaker's, from its UART pins."""

import functools

import numpy as np
import pytest

import systolica as sy
from systolica.boards.simulation import Design, Noise, SimulatedBoard
from systolica.fpga import Spram
from systolica_fpga.serial_link import SerialLink

from ..tflite_models.builder import parse_tflite
from ..tflite_models.zoo import MODELS, graph_of
from .conftest import classifier
from .test_resident import assert_right

pytestmark = pytest.mark.slow


@functools.cache
def design():
    return Design.around(Spram(sy.load_config("icebreaker-networks")), clock_hz=12e6)


def test_a_classifier_is_exact_and_then_takes_two_round_trips_a_leg(cli, tmp_path):
    packed, x = classifier()
    (tmp_path / "model.tflite").write_bytes(packed)
    np.save(tmp_path / "x.npy", x)
    with SimulatedBoard(design()) as board:
        files = "model.tflite", "--input", "x.npy", "-o", "y.npy"
        report = cli("run", *files, "--backend", board.backend, "--repeat", 2, "--json").json
    graph = parse_tflite(packed)
    np.testing.assert_array_equal(np.load("y.npy"), sy.evaluate(graph, x)[graph.outputs[0]])

    repeat, legs = report["repeat"], -(-report["commands"] // report["config"]["ring_commands"])
    assert repeat["round_trips"] == 2 * legs
    assert repeat["device_per_second"] == pytest.approx(12e6 / repeat["cycles"])
    # The line adds two milliseconds a leg, and the input's 288 bytes with some requests.
    added = 1 / repeat["line_per_second"] - 1 / repeat["device_per_second"] - 2e-3 * legs
    assert 288 < added * 300_000 < 1000 + 300 * legs
    # Neither count includes any time on the line, but the table's layers do not overlap.
    assert repeat["cycles"] <= report["cycles"] < 1.2 * repeat["cycles"]
    predicted = sy.compile(graph, "icebreaker-networks").predict(sy.MemoryModel(latency=2))
    assert predicted.cycles == pytest.approx(repeat["cycles"], rel=0.15)


def test_inferences_are_exact_over_a_noisy_line():
    with (
        SimulatedBoard(design()) as board,
        SerialLink(board.port, baud=3_000_000, timeout=40) as link,
        sy.Device(backend=link) as dev,
    ):
        x, y = sy.Tensor("x", (1, 24), 0.1), sy.Tensor("y", (1, 6), 0.2)
        weights = np.random.default_rng(0).integers(-127, 128, (6, 24))
        model = dev.load_model(sy.Graph([x], [sy.ops.Dense("dense", x, y, weights, 0.002)], [y]))
        board.to_board, board.to_host = Noise(corrupt=4e-3, seed=1), Noise(drop=4e-3, seed=2)
        for seed in range(12):
            assert_right(model, seed)
        assert link.traffic.retries >= 5


def test_a_model_that_the_board_cannot_run_is_refused_with_the_remedy():
    with SimulatedBoard(design()) as board, sy.Device(backend=board.backend) as dev:
        with pytest.raises(sy.InputError, match=r"(?s)dma_padding = true.*systolica build"):
            dev.load_model(graph_of("residual"))


@pytest.mark.parametrize("name", MODELS)
def test_a_small_copy_of_the_ulx3s_preset_is_exact_and_about_as_fast_as_predicted(name):
    config = sy.load_config("ulx3s-networks").replace(rows=4, cols=4)
    with sy.Device(config) as dev:
        model = dev.load_model(graph_of(name))
        assert_right(model)
        assert model.executable.predict().cycles == pytest.approx(dev.last_run.cycles, rel=0.08)
