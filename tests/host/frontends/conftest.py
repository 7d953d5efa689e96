import os
from pathlib import Path

import pytest


@pytest.fixture
def shared_lists():
    """SCALE-Sim's own lists, which lie in LAYERS or beside the checkout."""
    folder = Path(os.environ.get("LAYERS") or Path(__file__).parents[4] / "shared/data/layers")
    if not folder.is_dir():
        pytest.skip("SCALE-Sim's layer lists are absent")
    return folder
