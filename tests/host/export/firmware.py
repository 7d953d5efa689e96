"""Compiling `firmware.c` with two exported models, and serving its bus from a link."""

import re
import struct
import subprocess
from pathlib import Path

import numpy as np

import systolica as sy

WARNINGS = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Werror"]
SANITISERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
NAMES = "first", "second"
_REQUEST = struct.Struct("<cQQ")


def build(folder, *executables):
    """The program's path. Each model is exported to a folder of its own."""
    files = [
        sy.export_c(each, folder / n, name=n) for each, n in zip(executables, NAMES, strict=True)
    ]
    includes = [f"-I{header.parent}" for header, _ in files]
    sources = [Path(__file__).with_suffix(".c"), *(source for _, source in files)]
    subprocess.run(
        ["cc", *WARNINGS, *SANITISERS, *includes, *sources, "-o", folder / "firmware"], check=True
    )
    return folder / "firmware"


class Firmware:
    """The running program. A model is 0 or 1."""

    def __init__(self, program, link, executables):
        self.link, self.executables, self.register_writes = link, executables, 0
        text = "".join(path.read_text() for path in program.parent.glob("*/*.h"))
        self.macros = {k: int(v) for k, v in re.findall(r"(\w+)(?: =)? (\d+)u?,?(?:\s|$)", text)}
        self._process = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self):
        self._process.communicate()
        assert self._process.returncode == 0

    def macro(self, model, name):
        return self.macros[f"{NAMES[model].upper()}_{name}"]

    def status(self, code):
        names = (name for name, value in self.macros.items() if value == code)
        return next(n for n in names if re.match("SYSTOLICA_(OK|ERROR)", n)).rpartition("_")[2]

    def init(self, model, address, size=None, flash=0, polls=0, interrupt=False):
        """Its status, and whether the arena is untouched."""
        size = (
            self.macro(model, "WORKING_BYTES" if flash else "MEMORY_BYTES")
            if size is None
            else size
        )
        self._send(model, address, size, flash, polls, interrupt)
        return self._serve()[:2]

    def run(self, model, *inputs):
        """Its status, its cycles or else its fault, and its outputs."""
        self._send(2 + model, len(inputs))
        for number, array in enumerate(inputs):
            assert array.nbytes == self.macro(model, f"INPUT{number}_BYTES")
            self._send(array.nbytes, data=array.tobytes())
        tensors = [port.stored for port in self.executables[model].outputs]
        self._send(
            len(tensors), *(self.macro(model, f"OUTPUT{n}_BYTES") for n in range(len(tensors)))
        )
        status, figure, outputs = self._serve()
        pairs = zip(outputs, tensors, strict=False)
        return status, figure, [np.frombuffer(data, t.dtype).reshape(t.shape) for data, t in pairs]

    def _send(self, *numbers, data=b""):
        self._process.stdin.write(struct.pack(f"<{len(numbers)}Q", *numbers) + data)
        self._process.stdin.flush()

    def _serve(self):
        link, read, outputs = self.link, self._process.stdout.read, []
        while True:
            match _REQUEST.unpack(read(_REQUEST.size)):
                case b"r", offset, _:
                    self._send(link.read_register(offset))
                case b"w", offset, value:
                    self.register_writes += 1
                    link.write_register(offset, value)
                case b"c", address, size:
                    link.write_memory(address, read(size))
                case b"i", address, size:
                    self._send(data=link.read_memory(address, size))
                case b"q", _, _:
                    self._send(link.wait(1_000_000))
                case b"o", _, size:
                    outputs.append(read(size))
                case _, status, figure:
                    return self.status(status), figure, outputs
