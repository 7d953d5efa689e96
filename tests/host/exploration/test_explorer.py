import pytest

import systolica as sy
from systolica.exploration import steps
from systolica.workloads import estimate_workload, parse_workload, run_workload
from systolica_sim.errors import MissingToolError

from ..tflite_models.zoo import graph_of

LARGE = {"rows": [2, 4, 8, 16], "cols": [2, 4, 8, 16]}


def configs(points):
    return {point.config for point in points}


def beaten(point, points):
    mine = point.performance.cycles, point.config.pes
    scores = [(other.performance.cycles, other.config.pes) for other in points if other.ok]
    return any(score != mine and score[0] <= mine[0] and score[1] <= mine[1] for score in scores)


def test_a_small_sweep_has_the_figures_of_run_and_estimate(explore):
    workload, config = parse_workload("12x8x20"), sy.load_config("icebreaker")
    for point in explore({"latency": [1, 50]}, workload, config=config).points:
        run = run_workload(workload, config, memory=point.memory).total
        measured = point.measurement
        assert (measured.cycles, measured.bytes_read) == (run.cycles, run.bytes_read)
        estimate = estimate_workload(workload, config, point.memory).total
        assert point.prediction.cycles == estimate.cycles
        assert point.pareto, "latencies do not compete"


def test_of_a_large_sweep_only_the_front_is_measured(explore, done):
    found = explore(LARGE)
    assert [p.pareto for p in found.points] == [not beaten(p, found.points) for p in found.points]
    assert configs(found.front) <= set(done["Measure"]) < configs(found.points)
    assert all(point.performance.cycles == point.prediction.cycles + 1 for point in found.front)
    assert all(point.measurement for point in explore(LARGE, measure="all").points)
    assert not any(point.measurement for point in explore(LARGE, measure="none").points)


def test_a_point_that_fails_makes_way_and_is_tried_again_later(explore, done, monkeypatch):
    best = next(p for p in explore(LARGE, measure="none").front if p.config.pes == 32)
    measure = steps.Measure.__call__
    with monkeypatch.context() as patch:
        patch.setattr(
            steps.Measure, "__call__", lambda s: measure(s) if s.config != best.config else 1 / 0
        )
        found = explore(LARGE)
    failed = found.points[best.number - 1]
    assert (failed.status, failed.performance, failed.pareto) == ("failed", None, False)
    assert "ZeroDivisionError" in failed.reason
    assert any(point.config.pes == 32 and point.measurement for point in found.front)
    assert explore(LARGE).points[best.number - 1].measurement


def test_a_wrong_result_fails_its_point(explore, monkeypatch):
    matmul = sy.Device.matmul
    monkeypatch.setattr(sy.Device, "matmul", lambda *given, **named: matmul(*given, **named) + 1)
    (point,) = explore({"latency": [1]}, "4x4x4", config="icebreaker").points
    assert (point.status, point.performance) == ("failed", None)


def test_a_workload_too_large_for_a_point_is_predicted_but_not_run(explore):
    sweep = {"addr_bits": [19]}
    (point,) = explore(sweep, "512x512x16", measure="none").points
    assert point.pareto
    assert "could not be run" in point.reason
    assert explore(sweep, "512x512x16").points[0].status == "invalid"


def test_points_over_budget_keep_their_prediction_and_are_not_measured(explore, done):
    found = explore({"rows": [2, 4, 8]}, budget={"PEs": "64"})
    assert [point.status for point in found.points] == ["ok", "ok", "over_budget"]
    assert found.points[2].prediction
    assert configs(found.front) == set(done["Measure"]) == configs(found.points[:2])


def test_yosys_sees_neither_beaten_designs_nor_those_above_one_too_large(explore, done):
    found = explore(LARGE, area="ECP5", budget={"luts": 2000})
    assert {config.pes for config in done["Synthesise"]} == {4, 8, 16, 32}
    assert [config.pes for config in done["Synthesise"]].count(16) == 1
    assert all(point.ok == (point.config.pes <= 16) for point in found.points)
    assert "no smaller than point" in found.points[-1].reason
    assert [(p.area.luts, bool(p.measurement)) for p in found.front] == [
        (luts, True) for luts in (1600, 800, 400)
    ]


def test_latencies_share_a_synthesis(explore, done):
    found = explore({"latency": [1, 2]}, area="xc7", measure="none")
    assert ([p.area.luts for p in found.points], len(done["Synthesise"])) == ([25600] * 2, 1)


def test_a_board_gives_the_preset_the_target_and_the_budget(explore, done):
    found = explore({"rows": [4, 16]}, board="icebreaker", measure="none")
    assert (found.points[0].config, found.goals.target) == (sy.load_config("icebreaker"), "ice40")
    assert found.points[1].reason == "luts is 6,400, over 5,280"


def test_any_other_swept_number_is_a_cost_unless_costs_are_named(explore):
    sweep = {"bus_bits": [32, 128]}
    assert len(explore(sweep, measure="none").front) == 2
    assert [p.number for p in explore(sweep, measure="none", costs=["pes"]).front] == [2]


def test_a_missing_simulator_ends_a_sweep_before_it_starts(explore, done, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SYSTOLICA_CACHE", str(tmp_path))
    monkeypatch.setenv("SYSTOLICA_NO_INSTALL", "1")
    with pytest.raises(MissingToolError, match="Verilator"):
        explore({"rows": [2]})
    assert not done
    assert explore({"rows": [2]}, measure="none").front


def test_speedups_follow_amdahl_from_the_first_point_that_runs(explore, done):
    found = explore({"rows": [0, 2, 16]}, host_share=0.25)
    invalid, first, fast = found.points
    assert (found.baseline, invalid.speedup, first.speedup) == (first, None, 1)
    host = first.measurement.cycles / 3
    assert fast.speedup == pytest.approx(4 * host / (host + fast.measurement.cycles))


def test_time_and_energy_are_those_of_estimate(explore):
    units = {"clock_mhz": 50, "energy": sy.EnergyTable(dram_64_bits_pj=10)}
    workload = parse_workload("attention:1x20x8")
    (point,) = explore({"rows": [8]}, workload, measure="none", **units).points
    total = estimate_workload(workload, point.config, **units).total
    assert (point.seconds, point.energy_pj) == (total.cycles / 50e6, total.energy.total_pj)


def test_each_bandwidth_has_a_front_of_its_own(explore):
    found = explore({"bandwidth": ["0.5", 4, "none", 0]}, measure="none")
    slow, fast, free, bad = found.points
    assert slow.performance.cycles > fast.performance.cycles > free.performance.cycles
    assert found.front == [free, fast, slow]
    assert bad.status == "invalid" and "positive number of bytes a cycle" in bad.reason
    assert [point["bandwidth"] for point in found.as_dict()["points"]] == [0.5, 4, None, 0]


def test_a_graph_is_explored_and_found_again_in_the_record(explore, done):
    graph, sweep = graph_of("dense"), {"rows": [4, 8]}
    for _ in range(2):
        points = explore(sweep, graph, measure="none").points
        assert [point.prediction.cycles for point in points] == [
            sy.compile(graph, point.config).predict().cycles for point in points
        ]
    assert len(done["Predict"]) == 2


def test_workers_are_sent_the_users_own_functions_and_operators(explore):
    @sy.register
    class Tripled(sy.ops.Activation):
        pass

    node = Tripled("f", sy.Tensor("x", (4, 4)), sy.Tensor.unshaped("y"), lambda x: 3 * x)
    points = explore({"rows": [4, 8]}, sy.Graph.of(node), measure="none", jobs=2).points
    assert all(point.prediction.cycles for point in points)
