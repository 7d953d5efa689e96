from pathlib import Path

import numpy as np
import pytest

import systolica as sy

MODEL = ("--backend", "model")
RTL = ("--config", "icebreaker")
KEYS = {"correct", "cycles", "macs", "utilization", "bytes_read", "bytes_written"}


def test_json_has_the_promised_keys_and_the_model_counts_no_cycles(cli):
    ended = cli("run", "5x7x9", *MODEL, "--json")
    report, (layer,) = ended.json, ended.json["layers"]
    assert (ended.status, layer["name"]) == (0, "5x7x9")
    assert {key: layer[key] for key in KEYS} == {key: report[key] for key in KEYS}
    assert (report["correct"], report["macs"]) == (True, 5 * 7 * 9)
    assert (report["cycles"], report["utilization"]) == (None, None)


def test_the_summary_tells_what_the_rtl_counted(cli):
    report, text = cli("run", "37x53x71", *RTL, "--json").json, cli("run", "37x53x71", *RTL).out
    assert report["correct"]
    assert report["utilization"] == 37 * 53 * 71 / (16 * report["cycles"])
    assert report["cycles"] > report["limit"] == 37 * 14 * 18
    assert report["bytes_written"] == 37 * 53 * 4
    for part in "4×4", "correct", f"{report['cycles']:,}", f"{report['utilization']:.1%}", "9,324":
        assert part in text


@pytest.mark.parametrize("option", ["--serial", "--latency 200", "--stall 0.5"])
def test_a_hindrance_costs_cycles_and_not_correctness(cli, option):
    plain = cli("run", "37x53x71", *RTL, "--json").json
    hindered = cli("run", "37x53x71", *RTL, "--json", *option.split()).json
    assert hindered["correct"]
    assert hindered["cycles"] > plain["cycles"]


def test_an_empty_product_takes_no_cycles(cli):
    report = cli("run", "0x4x4", *RTL, "--json").json
    assert (report["correct"], report["cycles"], report["utilization"]) == (True, 0, 0)
    assert cli("run", "0x4x4", *RTL).status == 0


def test_the_result_is_saved_under_exactly_the_given_name(cli, int8):
    a, b = int8(2, 5, 9), int8(9, 3)
    np.save("[b]a.npy", a)
    np.save("b.npy", b)
    ended = cli("run", "[b]a.npy", "b.npy", "-o", "c", *MODEL)
    assert ended.status == 0
    assert "[b]a.npy @ b.npy" in ended.out
    np.testing.assert_array_equal(np.load("c"), a.astype(np.int32) @ b, strict=True)


@pytest.mark.parametrize("types", [("u1", "u1"), ("u1", "i1"), ("i1", "u1")])
def test_either_operand_may_be_uint8(cli, int8, types):
    a, b = int8(5, 40).view(types[0]), int8(40, 3).view(types[1])
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert cli("run", "a.npy", "b.npy", "-o", "c.npy", *MODEL).status == 0
    np.testing.assert_array_equal(np.load("c.npy"), a.astype(np.int32) @ b, strict=True)


def test_a_wrong_result_fails_and_is_not_saved(cli, monkeypatch):
    def matmul(*arguments, right=sy.Device.matmul, **keywords):
        c = right(*arguments, **keywords)
        c[2, 1:] += 1
        return c

    monkeypatch.setattr(sy.Device, "matmul", matmul)
    Path("c.npy").write_text("old")
    plain, json = (cli("run", "4x4x4", "-o", "c.npy", *MODEL, *more) for more in ([], ["--json"]))
    assert (plain.status, json.status, json.json["correct"]) == (1, 1, False)
    assert "correct" not in plain.out
    assert "wrong in 3 of 16 elements, first at [2, 1]" in plain.err
    assert json.json["layers"][0]["mismatch"]["index"] == [2, 1]
    assert Path("c.npy").read_text() == "old"


@pytest.mark.parametrize(("k", "expected"), [(131_071, 2**31 - 2**14), (131_072, -(2**31))])
def test_a_sum_that_wraps_is_correct_with_a_warning(cli, k, expected):
    np.save("v.npy", np.full(k, -128, np.int8))
    ended = cli("run", "v.npy", "v.npy", "-o", "c.npy", *MODEL)
    assert (ended.status, np.load("c.npy").tolist()) == (0, expected)
    assert ("warning: v.npy @ v.npy: int32 overflowed" in ended.err) == (expected < 0)


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """An empty cache, on a computer that has no simulator and may not install one."""
    monkeypatch.setenv("SYSTOLICA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SYSTOLICA_NO_INSTALL", "1")
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path / "cache"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("64x64", "'64x64' is not a shape"),
        ("100000x100000x100000", "needs 60,000,000,000 bytes"),
        ("512x512x512 --config icebreaker", "bytes of main memory"),
        ("a.npy absent.npy", "cannot read absent.npy"),
        ("a.npy a.npy", "a.npy @ a.npy: shapes (2, 3) and (2, 3)"),
        ("a.npy big.npy", "big.npy[0, 0] = 128 does not fit int8"),
        ("1x1x1 -o absent/c.npy", "there is no folder absent"),
        ("a.npy wide.npy --config icebreaker", "128 does not fit int8"),
        (f"{10**12}x{10**12}x{10**12}", "bytes of main memory"),
        ("1x1x1 --tune --trace t.fst", "run --tune first"),
        ("1x1x1 -o .", "it is a folder"),
        ("1x1x1 --set [red]row=4", "'[red]row': did you mean 'rows'?"),
        ("1x1x1 --backend vcs", "'vcs'"),
        ("1x1x1 --stall 1", "stall = 1.0"),
        ("1x1x1 --latency -1", "latency = -1"),
        ("1x1x1 --seed -1", "seed = -1"),
    ],
)
def test_bad_input_is_refused_before_any_install_or_build(cli, cache, arguments, cause):
    np.save("a.npy", np.ones((2, 3), int))
    np.save("big.npy", np.full((3, 2), 128))
    np.save("wide.npy", np.full((3, 2), 128, np.uint8))
    ended = cli("run", *arguments.split())
    assert (ended.status, ended.out) == (2, "")
    assert cause in ended.err
    assert not cache.exists()


@pytest.mark.parametrize(
    ("backend", "program"), [("verilator", "verilator"), ("cocotb-icarus", "iverilog")]
)
def test_a_simulator_that_may_not_be_installed_is_bad_input(cli, cache, backend, program):
    ended = cli("run", "1x1x1", "--backend", backend)
    assert ended.status == 2
    assert f"put {program} on PATH" in ended.err
    assert not list(cache.glob("verilog/*/*"))


def test_the_manual_names_every_key_of_the_json(cli, request):
    manual = (request.config.rootpath / "docs/workloads.md").read_text(encoding="utf-8")
    report = cli("run", "1x1x1", "--backend", "model", "--json").json
    assert [key for key in (*report, *report["layers"][0]) if f"`{key}`" not in manual] == []
