import random

from systolica.runtime.ordering.intervals import IntervalIndex
from systolica.runtime.ordering.regions import Region


def test_a_search_finds_what_a_scan_would():
    rng, index, held = random.Random(0), IntervalIndex(), {}
    for user in range(400):
        start, size = rng.randrange(200), rng.choice([1, 2, 8, 60])
        region = Region.box(None, start, [1], [size], writes=rng.random() < 0.5)
        expected = {each for each, other in held.items() if other.conflicts(region)}
        assert {each for each, _ in index.near(region)} == expected
        held[user] = region
        index.add(user, [region])
        if rng.random() < 0.9:
            index.remove([held.pop(rng.choice(list(held)))])
        assert index.stop == max((each.stop for each in held.values()), default=0)
