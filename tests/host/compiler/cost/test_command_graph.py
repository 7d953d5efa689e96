import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pytest

import systolica as sy
from systolica.compiler.cost.command_graph import Reason


def graph_of(device, a, b):
    with device.stream.recording() as program:
        device.matmul(a, b)
    return sy.CommandGraph(program, device.config, device.memory)


def edges(graph):
    return {(edge.earlier, edge.later, str(edge.reason)) for edge in graph.edges}


def test_edges_name_the_hazards_and_the_path_follows_the_slower_branch(dev):
    data, out = dev.empty((256, 16), np.int8), dev.empty((256, 16), np.int32)
    a, b, c = dev.scratchpad((256, 16)), dev.scratchpad((16, 16)), dev.accumulator((256, 16))
    with dev.stream.recording() as program:
        dev.stream.load(a, data)
        dev.stream.load(b, data[:16])
        dev.stream.matmul(c, a, b)
        dev.stream.store(out, c)
        dev.stream.load(b, data[16:32])
    graph = sy.CommandGraph(program, dev.config)
    assert edges(graph) == {
        (0, 1, "order"),
        (1, 2, "RAW"),
        (2, 3, "RAW"),
        (1, 4, "order"),
        (2, 4, "WAR"),
    }
    assert [node.position for node in graph.critical_path] == [0, 1, 2, 3]
    # The weights share a bank with A, but are read while the array is still idle.
    assert graph.nodes[2].cycles == 256
    assert graph.cycles == graph.nodes[3].finish > graph.nodes[4].finish


def test_a_full_queue_holds_up_the_other_engines(dev):
    data, out = dev.empty(16_384, np.int8), dev.empty(1, np.int8)
    tile, other = dev.scratchpad(16_384), dev.scratchpad(1)
    with dev.stream.recording() as program:
        for _ in range(dev.config.max_unfinished + 1):
            dev.stream.load(tile, data)
        dev.stream.store(out, other)
    nodes = sy.CommandGraph(program, dev.config).nodes
    leaving = dev.config.max_unfinished - dev.config.queue_depth
    assert (nodes[-1].critical.earlier, nodes[-1].critical.reason) == (leaving, Reason.QUEUE)
    assert nodes[-1].start > nodes[leaving].start > nodes[0].finish


def test_all_of_a_serial_program_is_critical(int8):
    with sy.Device(backend="model", serial=True) as device:
        graph = graph_of(device, int8(40, 70), int8(70, 50))
    assert graph.critical_path == list(graph.nodes)
    assert all(earlier.finish == later.start for earlier, later in pairwise(graph.nodes))
    assert Reason.WAIT in {edge.reason for edge in graph.edges}


@pytest.mark.parametrize("serial", [False, True])
def test_the_critical_path_is_about_as_long_as_the_run(int8, serial):
    with sy.Device(serial=serial) as device:
        graph = graph_of(device, int8(100, 90), int8(90, 80))
        assert len(graph.nodes) == device.last_run.commands
        assert graph.cycles == pytest.approx(device.last_run.cycles, rel=0.1)


def test_recordings_nest_and_end(dev):
    tile, data = dev.scratchpad(4), dev.empty(4, np.int8)
    with dev.stream.recording() as outer:
        with dev.stream.recording() as inner:
            dev.stream.load(tile, data)
        dev.stream.store(data, tile)
    dev.stream.load(tile, data)
    assert [list(map(type, each)) for each in (inner, outer)] == [[sy.Load], [sy.Load, sy.Store]]


def test_an_empty_program_has_an_empty_path():
    graph = sy.CommandGraph([], sy.Config())
    assert (graph.cycles, graph.critical_path, graph.edges) == (0, [], [])


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_every_command_and_edge_and_the_path_in_red(dev, int8):
    graph = graph_of(dev, int8(64, 64), int8(64, 64))
    drawn = subprocess.run(["dot", "-Tplain"], input=graph.dot(), capture_output=True, text=True)
    assert (drawn.returncode, drawn.stderr) == (0, "")
    lines = drawn.stdout.splitlines()
    assert sum(line.startswith("node") for line in lines) == len(graph.nodes)
    assert sum(line.startswith("edge") for line in lines) == len(graph.edges)
    assert drawn.stdout.count("#c62828") == 2 * len(graph.critical_path) - 1
    assert "predicted" in graph.dot()
