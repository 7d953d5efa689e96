import json
from dataclasses import dataclass

import pytest

from systolica.cli import main


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command line in an empty folder. Any traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    for colouring in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(colouring, raising=False)

    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return Ended(ended.value.code, *capsys.readouterr())

    return call
