import json
import pickle

import pytest

import systolica as sy

GEMM = sy.Schedule(sy.Gemm(64, 48, 40))
CONV = sy.Schedule(sy.Conv2d(2, 6, 6, 8, 8, 3))
BLOCKS = GEMM.split("m", 32).split("n", 16)
STEERED = (
    sy.Schedule(sy.Conv2d(1, 8, 8, 64, 48, bias=True))
    .fuse("y", "x")
    .split("yx", (8, 16))
    .split("n", 32)
    .split("n", 16)
    .split("c", 32)
    .keep("a", "yx")
    .keep("b", "run")
    .epilogue("n")
    .buffer("c", 2)
    .place("b", range(1, 4))
    .place("c", 0, 1)
    .stagger(stores=1)
)


def test_a_step_leaves_its_schedule_as_it_was():
    assert GEMM.split("m", 8) == GEMM.split("m", 8) != GEMM
    assert GEMM == sy.Schedule(sy.Gemm(64, 48, 40))  # noqa: SIM300
    with pytest.raises(AttributeError):
        GEMM.loops = ()


def test_it_prints_as_a_loop_nest():
    assert str(STEERED).splitlines() == [
        "Conv2d(batch=1, height=8, width=8, channels=64, filters=48, bias=True)",
        "fuse y and x",
        "keep each b[n:16 c:32], bank 1-3",
        "for yx in 64 by 8, 16:",
        "  keep each a[yx:16 c:32]",
        "  for n in 48 by 32:",
        "    for n.1 in n:32 by 16:",
        "      for c in 64 by 32:",
        "        c += a @ b",
        "    store c[yx:16 n:32], depth 2, bank 0 then 1, lag 1",
    ]


@pytest.mark.parametrize("schedule", [STEERED, BLOCKS.bind("m", 2)])
def test_it_survives_a_file_and_a_pickle(tmp_path, schedule):
    schedule.save(tmp_path / "s.json")
    assert sy.Schedule.load(tmp_path / "s.json") == schedule
    assert hash(pickle.loads(pickle.dumps(schedule))) == hash(schedule)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.update(format_version=3), "format_version"),
        (lambda file: file["schedule"].pop("operator"), "schedule.operator"),
        (lambda file: file["schedule"].update(lops=[]), "schedule.lops"),
        (lambda file: file["schedule"]["loops"][0].update(sizes=[0]), "none below 1"),
        (lambda file: file["schedule"]["a"].update(at="k"), "there is no loop 'k'"),
        (lambda file: file["schedule"]["operator"].update(m=0), "m = 0 is not allowed"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    path = tmp_path / "s.json"
    BLOCKS.save(path)
    file = json.loads(path.read_text())
    damage(file)
    path.write_text(json.dumps(file))
    with pytest.raises(sy.ScheduleError, match=rf"s\.json is not a schedule.*{message}"):
        sy.Schedule.load(path)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda: sy.Schedule("64x64x64"), "is not a Gemm or a Conv2d"),
        (lambda: sy.Schedule.load("absent.json"), "cannot read absent.json"),
        (lambda: GEMM.split("y", 4), "no axis 'y': choose m, n, k"),
        (lambda: GEMM.split("m", 0), "size = 0 is not allowed"),
        (lambda: GEMM.split("m", ()), "at least one size"),
        (lambda: GEMM.reorder("m"), "no loop 'm': split an axis first"),
        (lambda: BLOCKS.reorder("m", "m"), "names a loop twice"),
        (lambda: BLOCKS.split("m", 8).reorder("m.1", "m"), "m, m.1 must stay in that order"),
        (lambda: GEMM.fuse("m", "k"), "must be two of m, or two of k"),
        (lambda: CONV.fuse("y", "x"), "in a, one step of y is not a whole pass over x"),
        (lambda: CONV.split("x", 2).fuse("y", "x"), "x is already split"),
        (lambda: GEMM.bind("k", 2), "cores cannot share a sum"),
        (lambda: GEMM.bind("m", 2).bind("m", 2), "m is already bound"),
        (lambda: BLOCKS.bind("n", 2).reorder("m", "core"), "core must stay outermost"),
        (lambda: BLOCKS.keep("c", "m"), "use epilogue for c"),
        (lambda: BLOCKS.keep("a", "k"), "no loop 'k': choose m, n"),
        (lambda: BLOCKS.buffer("d", 2), "no tensor 'd'"),
        (lambda: BLOCKS.buffer("a", 0), "depth = 0 is not allowed"),
        (lambda: BLOCKS.place("a", range(2, 2)), "empty"),
        (lambda: BLOCKS.pace(-1), "sums = -1 is not allowed"),
        (lambda: BLOCKS.assemble("c"), "'c' cannot be assembled"),
        (lambda: BLOCKS.assemble("a").keep("a", "m"), "must be kept for the run"),
        (lambda: BLOCKS.assemble("b").bind("n", 2), "no loop may be bound"),
        (lambda: CONV.assemble("a"), "with no window"),
        (lambda: BLOCKS.stagger(-1), "lag = -1 is not allowed"),
    ],
)
def test_an_illegal_step_is_refused_with_the_reason(step, message):
    with pytest.raises(sy.InputError, match=message):
        step()


@pytest.mark.parametrize(
    ("schedule", "config", "message"),
    [
        (GEMM, "icebreaker", r"too much of b \(1 × 1,920 elements\)"),
        (BLOCKS.place("a", 4), "default", "a cannot be placed: bank = 4"),
        (GEMM.place("a", 0, 99), "default", "a cannot be placed: bank = 99"),
        (GEMM.split("k", 6), "icebreaker", "blocks of k must be multiples of 4, not 6"),
        (GEMM.split("n", 8).epilogue("run"), "default", "multiples of 16, not 8"),
        (sy.Schedule(sy.Gemm(4, 4, 4, b_batch=(2,))), "default", "b0 has its own weights"),
        (sy.Schedule(sy.Conv2d(1, 4, 4, 32, 32, groups=32)), "ulx3s", "at most 16 channels"),
        (sy.Schedule(sy.Conv2d(1, 4, 4, 8, 24, groups=8)).fuse("g", "n"), "default", "at most 15"),
        (CONV, "icebreaker", "OHWI weights cannot be transposed"),
    ],
)
def test_what_a_configuration_cannot_run_is_refused_with_the_reason(schedule, config, message):
    with pytest.raises(sy.InputError, match=message):
        sy.predict(schedule, config)
