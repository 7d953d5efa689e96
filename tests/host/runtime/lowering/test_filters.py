import itertools
import random

import pytest

from systolica.runtime.lowering.filters import Slide, best_cover, passes


@pytest.mark.parametrize(
    ("taps", "stride", "reads"), [(3, 1, 1.5), (3, 2, 5), (5, 1, 4), (7, 1, 7)]
)
def test_the_manuals_rates(taps, stride, reads):
    slides = Slide.of(840, taps, stride, 1, taps), Slide.of(840, taps, stride, 1, 1)
    assert best_cover(slides, 16).cycles / 840**2 == pytest.approx(reads, rel=0.01)


@pytest.mark.parametrize("seed", range(40))
def test_passes_meet_each_tap_once_and_cost_what_was_counted(seed):
    rng = random.Random(seed)
    rows, taps = rng.choice([1, 3, 8, 16]), [rng.randint(1, 5) for _ in range(2)]
    outputs = rng.sample([rng.randint(1, 9), rng.choice([2, 7, 600])], 2)
    slides = tuple(
        Slide.of(size, count, rng.randint(1, 3), rng.randint(1, 4), tap_rows)
        for size, count, tap_rows in zip(outputs, taps, (taps[1], 1), strict=True)
    )
    cover = best_cover(slides, rows)
    inner, outer = (slides[axis] for axis in cover.axes)
    found, met = list(passes(inner, outer, cover.window, rows)), {}
    for across, along, strips in found:
        assert (len(along.taps) - 1) * across.vectors + len(across.taps) <= rows
        first, step = across.outputs.start, across.outputs.step
        covered = range(first, first + strips * len(across.outputs) * step, step)
        for output in itertools.product(covered, along.outputs):
            met.setdefault(output, []).extend(itertools.product(across.taps, along.taps))
    window = list(itertools.product(range(inner.taps), range(outer.taps)))
    assert len(met) == inner.outputs * outer.outputs
    assert all(each[0] == (0, 0) and sorted(each) == window for each in met.values())
    cycles = sum(strips * max(x.vectors * y.vectors, rows) for x, y, strips in found)
    assert (cycles, len(found)) == cover[:2]


def test_a_huge_window_is_counted_and_not_listed():
    cover = best_cover((Slide(taps=30_000, tap_rows=30_000), Slide(taps=30_000, tap_rows=1)), 16)
    assert cover.cycles == 30_000**2
