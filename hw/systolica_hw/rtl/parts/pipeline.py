"""Wires, and pipelines that never stall."""

from typing import Any

from amaranth import Module, Signal, Value

__all__ = ["delayed", "delayed_tag", "held", "settled", "taps", "wire"]


def wire(m: Module, value: Any, name: str) -> Any:
    """`value` as a named signal. Amaranth builds a bare expression anew wherever it is used."""
    signal = Signal(Value.cast(value).shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def taps(m: Module, value: Any, cycles: int, *, name: str, reset: bool = False) -> list[Any]:
    """`value` now, and as it was in each of the last `cycles` cycles."""
    stages = [value]
    for age in range(1, cycles + 1):
        # A plain register keeps the Verilog free of an alias for every field of every stage.
        stage = Signal(Value.cast(value).shape(), name=f"{name}_d{age}", reset_less=not reset)
        m.d.sync += stage.eq(stages[-1])
        stages.append(stage if isinstance(value, Value) else value.shape()(stage))
    return stages


def delayed(m: Module, value: Any, cycles: int, *, name: str, reset: bool = False) -> Any:
    """`value` as it was `cycles` ago."""
    return taps(m, value, cycles, name=name, reset=reset)[-1]


def settled(m: Module, valid: Any, step: Any, cycles: int, *, name: str) -> Any:
    """Whether something that changes with each `step` has been `valid` for `cycles` since.

    What is worked out from it may then be `delayed` by as many cycles, and is still right.
    """
    for age in range(1, cycles + 1):
        stage = Signal(name=f"{name}_d{age}")
        m.d.sync += stage.eq(valid & ~step)
        valid = stage
    return valid


def held(m: Module, value: Any, enable: Any, *, name: str) -> Signal:
    """`value` as it was in the last earlier cycle that had `enable`."""
    register = Signal(Value.cast(value).shape(), name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += register.eq(value)
    return register


def delayed_tag(m: Module, valid: Any, tag: Any, cycles: int, *, name: str) -> tuple[Any, Any]:
    """A valid bit and what it qualifies, `cycles` ago. Reset clears only the valid bits."""
    return (
        delayed(m, valid, cycles, name=f"{name}_valid", reset=True),
        delayed(m, tag, cycles, name=name),
    )
