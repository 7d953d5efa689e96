import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import systolica
from systolica_sim.process import python_environment

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """A Dask scheduler and its workers, each a process, in a folder that has no test's files.

    They are of this Python, with its modules, or of the one that is `installed` at some path.
    """

    def __init__(self, folder, installed=None):
        self._folder, self._installed, self._started = folder, installed, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        self._await(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, name, *, edited=False):
        """Start one. An `edited` one has a line more in its copy of the source."""
        env = None if self._installed else python_environment()
        if edited:
            copy = self._folder / name / "systolica"
            shutil.copytree(Path(systolica.__file__).parent, copy)
            with (copy / "device.py").open("a") as file:
                file.write("# edited\n")
            env["PYTHONPATH"] = os.pathsep.join([str(copy.parent), env["PYTHONPATH"]])
        options = ["--name", name, "--nthreads", "1", "--no-nanny", "--local-directory", "."]
        worker = self._start("worker", self.address, *options, env=env)
        self._await(lambda: "Registered to" in worker.log.read_text())
        return worker

    def another(self):
        """A second scheduler, for a test that ends it."""
        (self._folder / "another").mkdir()
        return Cluster(self._folder / "another")

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()

    def _start(self, role, *options, env=None):
        log = self._folder / f"{len(self._started)}.log"
        python = self._installed or sys.executable
        command = [python, "-m", f"distributed.cli.dask_{role}", *options, *LOOPBACK]
        with log.open("w") as file:
            process = subprocess.Popen(command, cwd=self._folder, env=env, stdout=file, stderr=file)
        process.log = log
        self._started.append(process)
        return process

    def _await(self, ready):
        while not ready():
            assert self._started[-1].poll() is None, self._started[-1].log.read_text()
            time.sleep(0.1)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler without workers."""
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    started.close()
