"""A schedule as the loop nest that it stands for."""

from .loops import Loop
from .structure import Staging, Structure

__all__ = ["listing"]


def listing(schedule: Structure, loaded: str = "ab") -> str:
    """The operator, and then one line for each loop, each `loaded` tensor and the product."""
    nest, loops = schedule._nest, schedule.loops
    levels = {tensor: schedule._level(getattr(schedule, tensor).at) for tensor in "abc"}

    def block(tensor: str, level: int) -> str:
        sizes = schedule._largest(level)
        axes = [axis for axis in nest.axes[tensor] if nest.sizes[axis] > 1]
        return f"{tensor}[{' '.join(f'{axis}:{sizes[axis]}' for axis in axes)}]"

    lines = [(0, repr(schedule.operator))]
    lines += [(0, f"fuse {outer} and {inner}") for outer, inner in schedule.fused]
    if schedule.packed > 1:
        lines.append((0, f"pack {schedule.packed} pixels"))
    if schedule.unfolded:
        lines.append((0, "unfold a"))
    for level in range(len(loops) + 1):
        verb = "load" if level == len(loops) else "keep each"
        for tensor in loaded:
            if levels[tensor] == level:
                staging = _staging(getattr(schedule, tensor))
                staging += ", assembled" if tensor in schedule.assembled else ""
                lines.append((level, f"{verb} {block(tensor, len(loops))}{staging}"))
        if level < len(loops):
            lines.append((level, _loop(loops[level], schedule._largest(level))))
    lines.append((len(loops), f"c += a @ b{_lag(schedule.lags[0])}"))
    level = levels["c"]
    while level and loops[level - 1].axis in nest.depth:
        level -= 1
    when = " once complete" if any(loop.axis in nest.depth for loop in loops[:level]) else ""
    store = f"store {block('c', level)}{when}{_staging(schedule.c)}{_lag(schedule.lags[1])}"
    store += f", paced by {schedule.paced}" if schedule.paced else ""
    return "\n".join("  " * level + text for level, text in [*lines, (level, store)])


def _loop(loop: Loop, extents: dict[str, int]) -> str:
    sizes = ", ".join(map(str, loop.sizes))
    axis = "" if loop.axis == loop.name else f"{loop.axis}:"
    return f"for {loop.name} in {axis}{extents[loop.axis]} by {sizes}:"


def _staging(staging: Staging) -> str:
    notes = [f", depth {staging.depth}"] if staging.depth > 1 else []
    if staging.banks:
        ranges = (f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in staging.banks)
        notes.append(f", bank {' then '.join(ranges)}")
    return "".join(notes)


def _lag(steps: int) -> str:
    return f", lag {steps}" if steps else ""
