"""Which copy of a simulator to use. The caller's own environment is never changed."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from systolica_hw.support import progress
from systolica_hw.support.cache import cache_root, cached, digest

from ..errors import MissingToolError, ToolError
from ..process import python_environment, run

__all__ = [
    "ICARUS",
    "TOOLS",
    "VERILATOR",
    "Tool",
    "Toolchain",
    "find",
    "verilator_command",
    "verilator_compiler",
    "verilator_root",
]


@dataclass(frozen=True)
class Tool:
    """A simulator: how to recognise a usable copy, and how to get one."""

    name: str
    program: str
    version_flag: str
    least_version: str
    needs: str
    """What a user who installs it themselves must also have."""
    pinned_version: str
    packages: tuple[str, ...]
    """On conda-forge, besides `program` itself."""
    footprint: str


VERILATOR = Tool(
    name="Verilator",
    program="verilator",
    version_flag="--version",
    least_version="5.036",
    needs="a C++ compiler",
    pinned_version="5.052",
    packages=("zlib", "lz4-c"),
    footprint="about 250 MB to download, 1.2 GB on disk",
)
ICARUS = Tool(
    name="Icarus Verilog",
    program="iverilog",
    version_flag="-V",
    least_version="11.0",
    needs="its vvp",
    pinned_version="13",
    packages=(),
    footprint="about 12 MB to download, 50 MB on disk",
)
TOOLS = {"icarus": ICARUS, "verilator": VERILATOR}
"""By the names that users give."""


@dataclass(frozen=True)
class Toolchain:
    """One copy of a simulator."""

    tool: Tool
    version: str
    prefix: Path | None = None
    """Where it was installed in the cache, or `None` for the copy on `PATH`."""

    @property
    def environment(self) -> dict[str, str]:
        """The environment in which its programs are found and work."""
        environment = dict(os.environ)
        if self.prefix:
            environment["PATH"] = os.pathsep.join([str(self.prefix / "bin"), *os.get_exec_path()])
            # Left over from another copy, it would send this one to the wrong headers.
            environment.pop("VERILATOR_ROOT", None)
        return environment

    def which(self, program: str) -> str:
        """The path of one of its programs."""
        path = shutil.which(program, path=self.environment.get("PATH"))
        if path is None:
            raise ToolError(f"{self.tool.name} needs {program}, which is not on PATH")
        return path

    def run(self, what: str, command: Sequence[str | Path], cwd: Path | None = None) -> str:
        """Run one of its programs and return the output, as `process.run` does."""
        return run(what, command, cwd=cwd, env=self.environment)


def find(tool: Tool) -> Toolchain:
    """Return a usable copy of a simulator, installing one unless `SYSTOLICA_NO_INSTALL` is set."""
    try:
        return _on_path(tool)
    except ToolError as error:
        cause = str(error)
    return Toolchain(tool, tool.pinned_version, _installed(tool, cause))


def verilator_command(verilator: Toolchain) -> list[str]:
    """The start of a command that runs Verilator, in its toolchain's environment."""
    if verilator.prefix is None:
        return ["verilator"]
    # What the `verilator` script does, except that it survives a space in the cache's path.
    return ["sh", "-c", 'ulimit -s "$(ulimit -Hs)"; exec verilator_bin "$@"', "sh"]


def verilator_root(verilator: Toolchain) -> Path:
    """The directory that holds Verilator's `include`."""
    command = [*verilator_command(verilator), "--getenv", "VERILATOR_ROOT"]
    return Path(verilator.run("asking Verilator for its root", command).splitlines()[-1])


def verilator_compiler(verilator: Toolchain) -> str:
    """The C++ compiler that this copy of Verilator was configured to use."""
    settings = verilator_root(verilator) / "include" / "verilated.mk"
    compiler = settings.is_file() and re.search(r"^CXX *\??= *(\S+)", settings.read_text(), re.M)
    if not compiler:
        raise ToolError(f"Verilator's {settings} is missing or names no compiler")
    return verilator.which(compiler[1])


def _on_path(tool: Tool) -> Toolchain:
    path = shutil.which(tool.program)
    if path is None:
        raise ToolError(f"{tool.program} is not on PATH")
    banner = run(f"{path} {tool.version_flag}", [path, tool.version_flag])
    version = re.search(rf"^{tool.name}\D*((\d+\.\d+).*)", banner, re.M)
    if version is None:
        raise ToolError(f"{path} does not give its version")
    if _numbers(version[2]) < _numbers(tool.least_version):
        raise ToolError(f"{path} is version {version[2]}")
    toolchain = Toolchain(tool, version[1])
    if tool is VERILATOR:
        verilator_compiler(toolchain)
    else:
        toolchain.which("vvp")
    return toolchain


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _installed(tool: Tool, cause: str) -> Path:
    specs = [f"{tool.program} {tool.pinned_version}.*", *tool.packages]
    # Packages have their prefix written into them, so a cache that has moved needs a new copy.
    key = f"{tool.program}-{tool.pinned_version}-{digest(specs, str(cache_root()))[:8]}"
    prefix = cache_root() / "tools" / key
    problem = f"{tool.name} {tool.least_version} or later is needed, but {cause}."
    remedy = f"Install it, with {tool.needs}, and put {tool.program} on PATH"

    def install(directory: Path) -> None:
        if os.environ.get("SYSTOLICA_NO_INSTALL", "") not in ("", "0"):
            raise MissingToolError(
                f"{problem} {remedy}; or unset SYSTOLICA_NO_INSTALL to have it installed from "
                f"conda-forge ({tool.footprint})."
            )
        progress.notice(
            f"Installing {tool.name} {tool.pinned_version} from conda-forge, once "
            f"({tool.footprint}), into {prefix}. SYSTOLICA_NO_INSTALL=1 turns this off."
        )
        try:
            _run_installer(tool, [str(directory), str(prefix), *specs])
        except ToolError as error:
            raise MissingToolError(f"{problem} {remedy}, since {error}") from error

    return cached("tools", key, install)


def _run_installer(tool: Tool, arguments: Sequence[str]) -> None:
    with progress.task(f"Installing {tool.name}") as task:

        def count(line: str) -> bool:
            if counts := re.fullmatch(r"(\d+)/(\d+)\n", line):
                task.update(completed=int(counts[1]), total=int(counts[2]))
            return counts is not None

        command = [sys.executable, "-P", "-m", f"{__package__}.installer", *arguments]
        run("installing it from conda-forge", command, env=python_environment(), consume=count)
