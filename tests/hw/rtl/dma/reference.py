"""Boxes and rescaling, one byte at a time, as the instruction set words them."""

import random
from itertools import product

from systolica_hw.spec.isa import Space
from systolica_hw.spec.limits import geometry

from ..bench import chance

__all__ = ["MAIN_BYTES", "PAGE_BYTES", "indices", "random_box", "rescale", "sweep"]

PAGE_BYTES = 4096
MAIN_BYTES = 2 * PAGE_BYTES


def rescale(value, multiplier, shift, *, zero_point, low, high, double_round):
    """TOSA's RESCALE, in integers that cannot overflow."""
    scaled = value * multiplier + (1 << shift >> 1)
    if double_round and shift > 31:
        scaled += 1 << 30 if value * multiplier >= 0 else -(1 << 30)
    return min(max((scaled >> shift) + zero_point, low), high)


def indices(command):
    """For each index: `i0`, its on-chip address at `i0 = 0`, and its far address unless padding."""
    for *outer, i0 in product(*map(range, reversed(command.shape))):
        index = (i0, *reversed(outer))
        bounds = zip(index, command.shape, command.before, command.after, strict=True)
        inside = all(before <= i < size - after for i, size, before, after in bounds)
        far = command.address + _dot(index, (1, *command.strides))
        yield (
            i0,
            command.chip_address + _dot(index[1:], command.chip_strides),
            far if inside else None,
        )


def random_box(config, space, *, element_bytes=1):
    """The fields of a box near a page's end, whose indices each take `element_bytes` on chip."""
    step, outer = config.alignment, config.dma_dims - 1
    length = random.choice([random.randint(1, 12), config.burst_bytes + random.randint(-1, 1)])
    shape = (length, *(random.choice([1, 1, 2]) for _ in range(outer)))
    in_rows = space is not Space.SCRATCHPAD
    chip_step = 1 if in_rows else step
    reach = 8 if in_rows else 100

    def padded(values, count=4, default=0):
        return (*values, *[default] * count)[:count]

    def edges():
        wanted = config.dma_padding and chance(0.4)
        return padded([random.randint(0, min(size, 5)) * chance(0.5) * wanted for size in shape])

    row_bytes = geometry(config, space).row_bytes
    return {
        "space": space,
        "shape": padded(shape, default=1),
        "address": PAGE_BYTES - random.randrange(0, 2 * config.burst_bytes, step),
        "strides": padded([random.randrange(0, 100, step) for _ in range(outer)], 3),
        "chip_address": random.randrange(0, reach, chip_step),
        "chip_strides": padded([random.randrange(0, reach, chip_step) for _ in range(outer)], 3),
        "chip_offset": random.randrange(0, row_bytes, step * element_bytes) * in_rows,
        "before": edges(),
        "after": edges(),
    }


def sweep(config):
    """The fields of every offset and length within three beats, across a page's end."""
    beat, step = config.bus_bytes, config.alignment
    return [
        {"address": PAGE_BYTES - beat + offset, "shape": (length, 1, 1, 1)}
        for offset in range(0, beat, step)
        for length in range(1, 3 * beat - offset + 1)
    ]


def _dot(index, strides):
    return sum(i * stride for i, stride in zip(index, strides, strict=True))
