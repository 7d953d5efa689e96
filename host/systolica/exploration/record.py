"""The record of finished steps, from which an interrupted sweep resumes.

It is JSON, one object a line: a header, and then a step's key, its result and a checksum. A key
is a digest of all that decides the result, so a line of another sweep is never taken for this
one's, and any sweeps may share a file.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from systolica_hw.spec.errors import InputError
from systolica_hw.support.cache import cache_root, digest
from systolica_hw.support.files import check_writable, make_folder, replacing

from ..executor.source import source_id
from ..workloads import Workload
from .steps import Step

__all__ = ["FORMAT_VERSION", "Record"]

FORMAT_VERSION = 1
_FORMAT = "systolica sweep record"
_MAX_HEADER_BYTES = 1000


class Record:
    """With no `path`, it is in the cache. A `fresh` one recalls nothing that was there before."""

    def __init__(self, workload: Workload, path: Path | None, *, fresh: bool) -> None:
        # Pickling the layers covers their operands too, so other data gives other keys.
        self._context = digest(source_id(), cloudpickle.dumps(dict(workload.layers)))
        self.path = path or cache_root() / "sweeps" / f"v{FORMAT_VERSION}-{self._context}.jsonl"
        if not path:
            make_folder(self.path.parent)
        check_writable(self.path)
        if not (self.path.exists() and self.path.stat().st_size):
            header = {"format": _FORMAT, "format_version": FORMAT_VERSION}
            with replacing(self.path) as file:
                file.write(json.dumps(header).encode())
        earlier = self._read()
        self._results = {} if fresh else earlier

    def key(self, step: Step) -> str:
        """What a step is recorded under."""
        keys = step.config.model_dump_json()
        return digest(self._context, type(step).__name__, keys, step.inputs())

    def recall(self, key: str) -> dict[str, Any] | None:
        """A result from an earlier run."""
        return self._results.get(key)

    def add(self, key: str, result: dict[str, Any]) -> None:
        """Write a result at once."""
        line = json.dumps({"key": key, "result": result, "check": digest(key, json.dumps(result))})
        # The line break comes first, which parts this line from one that a kill left unfinished.
        with self.path.open("ab", buffering=0) as file:
            file.write(f"\n{line}".encode())

    def _read(self) -> dict[str, dict[str, Any]]:
        results = {}
        with self.path.open("rb") as file:
            self._check_header(file.readline(_MAX_HEADER_BYTES))
            for line in file:
                with suppress(ValueError, KeyError, TypeError):
                    entry = json.loads(line)
                    if entry["check"] == digest(entry["key"], json.dumps(entry["result"])):
                        results[entry["key"]] = entry["result"]
        return results

    def _check_header(self, line: bytes) -> None:
        try:
            header = json.loads(line)
        except ValueError:
            header = None
        if not isinstance(header, dict) or header.get("format") != _FORMAT:
            raise InputError(f"{self.path} is not the record of a sweep: name another file")
        if (version := header.get("format_version")) != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format_version {version!r}, and this Systolica reads "
                f"{FORMAT_VERSION}"
            )
