import runpy
from pathlib import Path

from systolica_hw.spec.config import KEYS

SOAK = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "soak.py"))


def test_drawn_configurations_vary_every_key_and_repeat():
    drawn = [SOAK["draw"](seed) for seed in range(24)]
    fixed = {key for key in KEYS if len({getattr(config, key) for config in drawn}) == 1}
    assert not fixed
    assert sum(config.has("depthwise") for config in drawn) >= 6
    assert max(config.pes for config in drawn) <= SOAK["MAX_PES"]
    assert SOAK["draw"](7) == drawn[7]
