"""A program that installs conda-forge packages: `installer DIRECTORY PREFIX SPEC...`.

The files go into DIRECTORY, and work once it is renamed to PREFIX. Progress is printed as lines
of `done/total`. As a process of its own it can be stopped at any point, and is indifferent to any
event loop that its caller runs.
"""

import asyncio
import itertools
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler.install import InstallerReporter

__all__: list[str] = []


class _PackageCounter(InstallerReporter):
    def __init__(self, total: int) -> None:
        self._total = total
        self._done = itertools.count(1)

    def on_transaction_operation_complete(self, operation: int) -> None:
        # One write, because packages finish on several threads.
        print(f"{next(self._done)}/{self._total}\n", end="", flush=True)


async def _install(directory: Path, prefix: Path, specs: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory(dir=directory) as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            directory,
            alternative_target_prefix=prefix,
            cache_dir=Path(downloads, "packages"),
            show_progress=False,
            # Every callback has a default, which mypy takes to be abstract.
            reporter=_PackageCounter(len(records)),  # type: ignore[abstract]
        )
    # GCC's settings now name the prefix, and would split it at a space.
    for settings in directory.glob("lib/gcc/*/*/*specs"):
        escaped = str(prefix).replace(" ", "\\ ")
        settings.write_text(settings.read_text().replace(str(prefix), escaped))


if __name__ == "__main__":
    try:
        asyncio.run(_install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # rattler's exceptions have no narrower base
        sys.exit(str(error))
