"""The output-stationary dataflow."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib.wiring import connect, flipped

from ....spec.config import Config
from ....spec.registers import Activity
from ...engine import first_activity
from ...numbers.arithmetic import arithmetic
from ...parts.pipeline import delayed
from ...parts.streams import chain, fired
from ..dataflow import Dataflow
from ..operands import each_equal
from ..readers import TileBuffer
from ..tiles import TileWalker
from .array import SystolicArray, drain_cycles
from .bands import BandWalker, band_layout, chunk_layout
from .drain import Drainer
from .edge import Edge, edge_cycles
from .inputs import BandBuffer
from .steps import Stepper

__all__ = ["OutputStationary"]

_LANDING_CYCLES = 2
"""The cycles that a chunk spends between the scratchpad's reader and the stepper."""


class OutputStationary(Dataflow):
    """Holds a tile of C in the array while all of K passes, and then gives its rows of sums.

    K comes in chunks of `tile_depth`, each read while the one before is stepped through. A chunk
    of `k` steps for a tile of `m × n` takes `max(k, m)` cycles, or `max(k, m, n)` with
    `transpose_b`, and nothing is lost between chunks, tiles or commands.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            sum_shape=arithmetic(config).total,
            array_delay=edge_cycles(config),
            lead=edge_cycles(config) + drain_cycles(config),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        m.submodules.bands = bands = BandWalker(config)
        m.submodules.chunks = chunks = TileWalker(config, band_layout(config))
        m.submodules.inputs = inputs = BandBuffer(config)
        m.submodules.stepper = stepper = Stepper(config)
        m.submodules.drainer = drainer = Drainer(config)

        connect(m, flipped(self.commands), bands.i)
        chain(m, bands, chunks)
        connect(m, inputs.fetch, flipped(self.read_a))
        connect(m, stepper.read_a, inputs.read)
        supply = self._buffered_b if config.transposer else self._direct_b
        crowded, busy = supply(m, chunks.o, inputs, stepper)
        chain(m, stepper, drainer)
        self._multiply(m, stepper, drainer)

        m.d.comb += [
            stepper.halt.eq(self.halt),
            self.update.eq(drainer.update),
            self.macs.eq(stepper.macs),
            self.activity.eq(
                first_activity(
                    (stepper.step.valid, Activity.WORKING),
                    (stepper.hazard, Activity.HAZARD),
                    (crowded, Activity.BANK),
                    (busy | inputs.busy | inputs.o.valid, Activity.WEIGHTS),
                )
            ),
        ]
        return m

    def _multiply(self, m: Module, stepper: Stepper, drainer: Drainer) -> None:
        """Take each step's operands through the edge and the array."""
        m.submodules.edge = edge = Edge(self._config)
        m.submodules.array = array = SystolicArray(self._config)
        connect(m, edge.table, flipped(self.read_zero))
        m.d.comb += [
            edge.step.eq(stepper.step),
            edge.emit.eq(drainer.emit),
            edge.a.eq(stepper.read_a.data),
            edge.b.eq(stepper.read_b.data),
            *each_equal(array.inputs, edge.inputs),
            *each_equal(array.weights, edge.weights),
            *each_equal(self.sums, array.sums),
        ]

    def _direct_b(self, m: Module, chunks: Any, inputs: Any, stepper: Any) -> tuple[Any, Any]:
        """Let the stepper read B from the scratchpad. Returns as `_buffered_b` does."""
        connect(m, chunks, inputs.i)
        chain(m, inputs, stepper)
        connect(m, stepper.read_b, flipped(self.read_b))
        request = self.read_b.request
        return request.valid & ~request.ready, request.valid

    def _buffered_b(self, m: Module, chunks: Any, inputs: Any, stepper: Any) -> tuple[Any, Any]:
        """Buffer each chunk's B beside its A. Returns whether B is late for a bank, or at all."""
        m.submodules.weights = weights = TileBuffer(self._config, chunk_layout(self._config))
        connect(m, weights.fetch, flipped(self.read_b))
        connect(m, stepper.read_b, weights.read)

        m.d.comb += [
            chunks.ready.eq(inputs.i.ready & weights.i.ready),
            stepper.i.valid.eq(inputs.o.valid & weights.o.valid),
            stepper.i.payload.eq(weights.o.payload),
            stepper.i.p.a_address.eq(inputs.o.p.a_address),
            stepper.i.p.strayed.eq(inputs.o.p.strayed | weights.o.p.strayed),
        ]
        for buffer in inputs, weights:
            m.d.comb += [
                buffer.i.valid.eq(fired(chunks)),
                buffer.i.payload.eq(chunks.payload),
                buffer.o.ready.eq(fired(stepper.i)),
            ]

        # A always wins the bank, so the stepper misses B only later, when B is at last being read.
        request = self.read_b.request
        crowded = Signal()
        m.d.sync += crowded.eq(request.valid & (crowded | ~request.ready))
        return delayed(m, crowded, _LANDING_CYCLES, name="crowded", reset=True), weights.busy
