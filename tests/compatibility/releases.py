"""The folders that `tools/record_release.py` wrote, one for each release."""

import json
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))
assert RELEASES, "no release is recorded"

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def each_entry(file):
    """Runs a test with `release`, `name` and `recorded` for each key of a recorded JSON file."""
    cases = [
        pytest.param(release, name, recorded, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, recorded in read_json(release / file).items()
    ]
    return pytest.mark.parametrize(("release", "name", "recorded"), cases)


def each_file(pattern):
    """Runs a test with `release` and `path` for each recorded file that matches."""
    cases = [
        pytest.param(release, path, id=f"{release.name}-{path.name}")
        for release in RELEASES
        for path in sorted(release.glob(pattern))
    ]
    assert cases, f"no release has {pattern}"
    return pytest.mark.parametrize(("release", "path"), cases)
