"""The firmware's C: exported models, their inputs, and one layer as a plain loop."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import COMMAND_BYTES

from ...compiler import Conv2d, Executable
from ...export.firmware import export_c
from ...export.firmware.arena import Arena
from ...export.firmware.templates import c_templates
from ...frontends.models import compile
from ...ir import Graph, Tensor
from ...ops import Conv, Dense
from ...runtime.elements import pack, per_byte, unpack

__all__ = ["Job", "PlainLayer", "from_console", "write_sources"]

_MOST_PLAIN_MACS = 600_000
"""The CPU takes about ten cycles for each, and every one of those is simulated."""


class Job(NamedTuple):
    """A model for the firmware to run once, under a name in C."""

    name: str
    executable: Executable
    inputs: Sequence[NDArray[Any]]

    @property
    def stored_inputs(self) -> list[bytes]:
        """The inputs as the exported model takes them."""
        pairs = zip(self.executable.inputs, self.inputs, strict=True)
        return [_packed(port.to_stored(values)) for port, values in pairs]

    @property
    def rom_bytes(self) -> int:
        """Those of its constants, commands and inputs."""
        arena = Arena(self.executable)
        commands = sum(len(bases) for _, bases in arena.programs()) * (COMMAND_BYTES + 1)
        return len(arena.constants) + commands + sum(map(len, self.stored_inputs))


class PlainLayer(NamedTuple):
    """A layer that runs twice: as a model of its own, and in plain C."""

    node: Conv | Dense
    job: Job

    @classmethod
    def choose(
        cls, graph: Graph, values: Mapping[Tensor, NDArray[Any]], config: Config
    ) -> Self | None:
        """The largest that is quick to simulate, with its input from an inference's `values`."""
        nodes = [
            node
            for node in graph.nodes
            if isinstance(node, Conv | Dense)
            and node.macs <= _MOST_PLAIN_MACS
            and node.output.dtype == np.int8
            and not (node.x.constant or node.x.state or node.weight_zero_points.any())
        ]
        if not nodes:
            return None
        node = max(nodes, key=lambda each: each.macs)
        return cls(node, Job("layer", compile(Graph.of(node), config), [values[node.x]]))

    @property
    def conv(self) -> Conv2d:
        """Its shapes. A fully-connected layer is a convolution of images of one pixel."""
        if isinstance(self.node, Conv):
            return self.node.operator
        product = self.node.operator
        return Conv2d(product.m, 1, 1, product.k, product.n)


def write_sources(folder: Path, jobs: Sequence[Job], layer: PlainLayer | None) -> list[Path]:
    """Write the firmware, whose first job is the model, and return the files to compile."""
    sources = [export_c(job.executable, folder, name=job.name)[1] for job in jobs]
    printed = [_printed_type(port.stored) for port in jobs[0].executable.outputs]
    templates = c_templates(__package__)
    for name in ("main.c", "plain.c") if layer else ("main.c",):
        template = templates.get_template(f"firmware/{name}.j2")
        (folder / name).write_text(template.render(jobs=jobs, printed=printed, layer=layer))
        sources.append(folder / name)
    return sources


def from_console(numbers: Sequence[int], tensor: Tensor) -> NDArray[Any]:
    """An output, from the numbers that the firmware prints for it."""
    elements: NDArray[Any] = np.array(numbers, _printed_type(tensor))
    if per_byte(tensor.dtype) > 1:
        width = (tensor.shape or (1,))[-1]
        elements = unpack(elements.tobytes()).reshape(tensor.size // width, -1)[:, :width]
    return np.reshape(elements.view(tensor.dtype), tensor.shape)


def _printed_type(tensor: Tensor) -> np.dtype[Any]:
    """Integers that fit an `int` are printed as they are, and anything else as its bytes."""
    fits = tensor.dtype.kind in "iu" and tensor.dtype.itemsize <= 4
    return tensor.dtype if fits else np.dtype(np.uint8)


def _packed(values: NDArray[Any]) -> bytes:
    if per_byte(values.dtype) == 1:
        return values.tobytes()
    rows = np.atleast_1d(values).view(np.uint8)
    rows = rows.reshape(-1, rows.shape[-1])
    return pack(np.pad(rows, ((0, 0), (0, rows.shape[1] % 2))).ravel())
