"""How to cover a depthwise product with filters that each fit a column of the array.

A filter takes a piece of the window along two axes. Its stream runs along the inner axis for one
strip of outputs, and then moves on along the outer. The taller the strip, the fewer vectors are
read twice, but the more rows of the array lie between the filter's lines.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import fields
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Matmul

__all__ = ["Cover", "Part", "Pass", "Slide", "best_cover", "most_columns", "passes"]

_MAX_SIZE, _MAX_STRIPS, _MAX_STEP = (1 << fields(Matmul)[x].width for x in ("m", "strips", "steps"))

_COMMAND_CYCLES = 12
"""What a command is taken to cost, for its fetch and for its wait behind the one before."""


class Slide(NamedTuple):
    """An axis along which a window slides. Outputs are `step / phases` taps apart."""

    outputs: int = 1
    taps: int = 1
    step: int = 1
    phases: int = 1
    """Outputs meet the same inputs only if they are a multiple of this apart."""
    tap_rows: int = 0
    """The rows of B from one tap to the next."""

    @classmethod
    def of(cls, outputs: int, taps: int, stride: int, dilation: int, tap_rows: int) -> Self:
        """From the distances between outputs and between taps, in any unit."""
        if outputs == 1 or taps == 1:
            return cls(outputs, taps, 1, 1, tap_rows)
        unit = math.gcd(stride, dilation)
        return cls(outputs, taps, stride // unit, dilation // unit, tap_rows)


class Part(NamedTuple):
    """What a command takes of one axis: some neighbouring taps, and evenly spaced outputs."""

    taps: range
    outputs: range
    step: int
    """The vectors of the stream from one of those outputs to the next."""

    @property
    def vectors(self) -> int:
        """The length of the stream along the axis."""
        return (len(self.outputs) - 1) * self.step + len(self.taps)


class Pass(NamedTuple):
    """One command. Each further strip has as many inner outputs again, the next ones."""

    inner: Part
    outer: Part
    strips: int


class Cover(NamedTuple):
    """A choice of filter, and what it takes for one tile of columns."""

    cycles: int
    commands: int
    axes: tuple[int, int]
    """The inner and the outer. Any other axis takes commands for each output and each tap."""
    window: tuple[int, int]
    """The most taps along each of the two."""


def most_columns(config: Config, repeat: int) -> int | None:
    """Those of one product, if so many share each channel. `None` is any number."""
    cols = config.cols
    if cols <= config.rows and not (cols % repeat and repeat % cols):
        return None
    return min(config.rows, cols) // repeat * repeat


@lru_cache(maxsize=4096)
def best_cover(slides: tuple[Slide, ...], rows: int) -> Cover:
    """The fastest for two axes or more, on an array of so many rows."""
    covers = []
    for axes in itertools.permutations(range(len(slides)), 2):
        chosen = inner, outer = [slides[axis] for axis in axes]
        times = math.prod(x.outputs * x.taps for n, x in enumerate(slides) if n not in axes)
        for window in itertools.product(_pieces(inner, rows), _pieces(outer, rows)):
            if _fits(chosen, window, rows):
                cycles, commands = _cost(inner, outer, window, rows)
                covers.append(Cover(times * cycles, times * commands, (axes[0], axes[1]), window))
    return min(covers, key=lambda cover: cover.cycles + _COMMAND_CYCLES * cover.commands)


def passes(inner: Slide, outer: Slide, window: Sequence[int], rows: int) -> Iterator[Pass]:
    """The commands that cover two axes. Each output gets its first tap before any other."""
    for across, along in itertools.product(_parts(inner, window[0]), _parts(outer, window[1])):
        for strip, strips in _strips(across, along, rows):
            for first in range(0, strips, _MAX_STRIPS):
                start = across.outputs.index(strip.outputs.start) + first * len(strip.outputs)
                moved = strip._replace(outputs=across.outputs[start:][: len(strip.outputs)])
                for at in range(0, len(along.outputs), _MAX_SIZE):
                    lines = along._replace(outputs=along.outputs[at : at + _MAX_SIZE])
                    yield Pass(moved, lines, min(strips - first, _MAX_STRIPS))


def _cost(inner: Slide, outer: Slide, window: Sequence[int], rows: int) -> tuple[int, int]:
    """The cycles and the commands of `passes`, in a time that does not grow with their number."""
    cycles = commands = 0
    kinds = _kinds(inner, window[0]), _kinds(outer, window[1])
    for (across, times), (along, again) in itertools.product(*kinds):
        for strip, strips in _strips(across, along, rows):
            # A tile's weights take a cycle for each row.
            cycles += times * again * strips * max(strip.vectors * along.vectors, rows)
            commands += times * again * ceil_div(strips, _MAX_STRIPS)
    return cycles, commands


def _strips(across: Part, along: Part, rows: int) -> list[tuple[Part, int]]:
    """The first of the tallest strips that fit, and any ragged one, each with their number."""
    outputs, taps, lines = across.outputs, len(across.taps), len(along.taps)
    height = min(len(outputs), _MAX_SIZE)
    if lines > 1:
        # The filter takes `(lines - 1) × line + taps` rows.
        longest_line = (rows - taps) // (lines - 1)
        height = min(height, (longest_line - taps) // across.step + 1)
    full = len(outputs) // height
    cuts = (outputs[:height], full), (outputs[full * height :], 1)
    return [(across._replace(outputs=cut), count) for cut, count in cuts if cut]


def _pieces(slide: Slide, rows: int) -> list[int]:
    """The numbers of taps that cut a window into nearly even pieces, the largest first."""
    most = rows if slide.step <= min(rows, _MAX_STEP) else 1
    sizes = (ceil_div(slide.taps, ceil_div(slide.taps, size)) for size in range(most, 0, -1))
    return list(dict.fromkeys(sizes))


def _fits(slides: Sequence[Slide], window: Sequence[int], rows: int) -> bool:
    last_tap = sum((taps - 1) * x.tap_rows for x, taps in zip(slides, window, strict=True))
    return math.prod(window) <= rows and last_tap < rows


def _parts(slide: Slide, piece: int) -> Iterator[Part]:
    for first in range(0, slide.taps, piece):
        taps = range(slide.taps)[first : first + piece]
        phases = _part(slide, taps, 0).outputs.step
        yield from (_part(slide, taps, phase) for phase in range(min(phases, slide.outputs)))


def _kinds(slide: Slide, piece: int) -> Iterator[tuple[Part, int]]:
    """One of `_parts` of each size, and how many have that."""
    full, rest = divmod(slide.taps, piece)
    for taps, pieces in (range(piece), full), (range(rest), min(rest, 1)):
        phases = min(_part(slide, taps, 0).outputs.step, slide.outputs)
        longer = slide.outputs % phases
        for phase, count in (0, longer), (longer, phases - longer):
            if pieces and count:
                yield _part(slide, taps, phase), pieces * count


def _part(slide: Slide, taps: range, phase: int) -> Part:
    # A single tap shares no input between outputs, so the stream holds only what it needs.
    step, phases = (slide.step, slide.phases) if taps[1:] else (1, 1)
    return Part(taps, range(phase, slide.outputs, phases), step)
