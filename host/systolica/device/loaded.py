"""An Executable in a device's main memory."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.batch import ReadMemory, WriteMemory, batches
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.registers import Feature

from ..compiler.builder import CONSTANTS
from ..compiler.executable import Executable
from ..compiler.program import Port
from ..compiler.target import Target
from ..errors import CapacityError
from ..runtime.elements import per_byte
from ..runtime.loader import launch
from ..runtime.memory.memories import dense_layout
from ..runtime.memory.views import Buffer
from ..runtime.resident import Resident
from ..runtime.runtime import Runtime

__all__ = ["Loaded", "Operand", "check_buffer", "check_no_tiles", "is_row_major", "target_of"]

Operand = NDArray[Any] | Buffer
"""An array on the host, or one that is in the device's memory already."""


class Loaded:
    """Holds a buffer for each segment until `free`, except those that every run is to be given."""

    def __init__(self, dev: Runtime, executable: Executable, given: Sequence[int] = ()) -> None:
        self.executable, self._dev = executable, dev
        own = {n: each for n, each in enumerate(executable.segments) if n not in given}
        executable._check_config(dev.config)
        if executable.chips.count not in (1, dev.chips.count):
            raise InputError(
                f"the program is for {executable.chips.count} chips, and the device has "
                f"{dev.chips.count}"
            )
        chips = dev.cores[:: dev.config.cores]
        for chip, core in enumerate(chips):
            needed = sum(each.size for each in own.values() if each.chip == chip)
            executable._check_room(needed, core.available())
        # The constants come last, so that operands lie where they would without any.
        order = sorted(own, key=lambda number: own[number].role not in ("input", "output"))
        self._buffers = {n: chips[own[n].chip].empty(own[n].size, np.uint8) for n in order}
        self._write(list(own))
        self.latest = executable
        """As it was bound for the latest run."""
        self._resident: Resident | None = None

    def keep_commands(self) -> Self:
        """Behind a slow line, put its commands in main memory too, if there is room for them."""
        dev, executable = self._dev, self.executable
        stored = all(section.stored is not None for section in executable.sections)
        # Parameters are written into the commands for each run.
        fixed = not (dev.serial or executable.parameters)
        # Legs may end anywhere, which would part an await from its signal.
        if batches(dev._link) and stored and fixed and not self._is_linked():
            addresses = [self._buffers[number].address for number in range(len(self._buffers))]
            with suppress(CapacityError):
                cycles = executable.predict().cycles
                self._resident = Resident(dev, executable.batches(), addresses, cycles)
        return self

    def is_resident(self, inputs: Sequence[Operand]) -> bool:
        """Whether `infer` can take these, which it cannot while a stream records its commands."""
        recorded = any(core.stream._recordings for core in self._dev.cores)
        return bool(self._resident) and not (recorded or any(isinstance(x, Buffer) for x in inputs))

    def infer(
        self, inputs: Sequence[Any], *, by_layer: bool
    ) -> tuple[list[NDArray[Any]], dict[int, int]]:
        """Run the commands in main memory, and return the outputs and when the legs ended."""
        assert self._resident
        # The full check would take the device back from the resident commands.
        if not self._resident.held:
            self.check_held()
        executable = self.executable
        writes = [
            WriteMemory(view.address, view._overwritten(bytes(_extent(view)), view._convert(x)))
            for view, x in zip(map(self.view, executable.inputs), inputs, strict=True)
        ]
        views = list(map(self.view, executable.outputs))
        reads = [ReadMemory(view.address, _extent(view)) for view in views]
        macs = sum(layer.macs for layer in executable.layers)
        found, ends = self._resident.run(writes, reads, macs, by_layer)
        return list(map(Buffer._decoded, views, found)), ends

    def view(self, port: Port) -> Buffer:
        """Where an input or an output lies, unless a run is given another place for it."""
        tensor, segment = port.stored, self._buffers[port.segment]
        layout, _ = dense_layout(tensor.shape, tensor.dtype, self._dev.config.alignment)
        offset = port.offset * per_byte(tensor.dtype)
        return Buffer(segment._storage, replace(layout, offset=offset), tensor.dtype)

    def run(
        self, inputs: Sequence[Operand], outputs: Mapping[int, Buffer], *, macs: int = 0
    ) -> dict[int, int]:
        """Run once, and return when each layer ended. `outputs` has places for some segments.

        `macs` are the useful ones, if some of the inputs are padding.
        """
        self.check_held()
        dev, executable = self._dev, self.executable.bound(*inputs)
        self._check_counters()
        self.latest = executable
        places = self._buffers | dict(outputs)
        for port, operand in zip(executable.inputs, inputs, strict=True):
            if isinstance(operand, Buffer):
                if executable.chips.count > 1:
                    raise InputError("a program for several chips takes arrays, and no Buffer")
                places[port.segment] = operand
            else:
                self.view(port).write(operand)
        layers = executable.layers
        return launch(
            dev,
            executable.batches(),
            [places[number].address for number in range(len(places))],
            macs=macs or sum(layer.macs for layer in layers),
            names=[layer.name for layer in layers],
        )

    def check_held(self) -> None:
        """Raise if it has been freed."""
        self._buffers[CONSTANTS]._check("the model", self._dev._driver, writes=False)

    def state(self) -> dict[int, Buffer]:
        """The segments whose contents last from one run to the next."""
        segments = self.executable.segments
        return {n: each for n, each in self._buffers.items() if segments[n].role == "state"}

    def reset(self) -> None:
        """Give the state the values that it starts from."""
        self._write(list(self.state()))

    def free(self) -> None:
        """Return its main memory."""
        for buffer in self._buffers.values():
            buffer.free()
        if self._resident:
            self._resident.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def _is_linked(self) -> bool:
        return self._dev.chips.count > 1 or bool(self.executable.features & Feature.LINKS)

    def _check_counters(self) -> None:
        """Raise if its awaits could take a signal that the user has left on a counter."""
        linking = self._dev.stream._linking
        left = linking.signals.left_by_hand if linking else []
        if left and self.executable.features & Feature.LINKS:
            raise InputError(
                f"{left[0]} holds a signal of yours, and a compiled program needs every counter "
                "empty: await it first"
            )

    def _write(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            if data := self.executable.segments[number].data:
                self._buffers[number].write(np.frombuffer(data, np.uint8))


def _extent(view: Buffer) -> int:
    region = view._region(writes=False)
    return region.stop - region.start


def target_of(dev: Runtime, *, fuse: bool = True) -> Target:
    """A device as it is now, with whatever tiles its user holds."""
    taken = [core._taken() for core in dev.cores]
    holds_tiles = any(any(each.values()) for each in taken)
    return Target(dev.config, dev.memory, dev.serial, fuse, taken if holds_tiles else ())


def check_no_tiles(dev: Runtime, subject: str) -> None:
    """Raise if a device's user holds any tile."""
    if target_of(dev).taken:
        raise CapacityError(f"{subject} uses all the memory on chip: free your tiles first")


def check_buffer(dev: Runtime, name: str, buffer: Buffer, *, writes: bool = False) -> None:
    """Raise unless a compiled program can be given a buffer."""
    buffer._check(name, dev._driver, writes=writes)
    if (owner := buffer._storage.owner) and owner.chip:
        raise InputError(f"{name} lies in chip {owner.chip}, and operators take those of chip 0")
    if buffer._layout.padded:
        raise InputError(f"{name} is a padded view, whose border is in no memory")
    if buffer.address % dev.config.alignment:
        raise InputError(
            f"{name} does not start at a multiple of {dev.config.alignment} bytes, with "
            "unaligned = false"
        )


def is_row_major(dev: Runtime, buffer: Buffer) -> bool:
    """Whether a view lies as a new buffer of its shape would."""
    layout, _ = dense_layout(buffer.shape, buffer.dtype, dev.config.alignment)
    pairs = zip(layout.axes, buffer.strides, strict=True)
    whole_bytes = not buffer._layout.offset % per_byte(buffer.dtype)
    return whole_bytes and all(axis.size == 1 or axis.stride == stride for axis, stride in pairs)
