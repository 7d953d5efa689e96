"""A pipeline that never stalls, and whose registers load only when a step passes."""

from functools import cached_property
from typing import Any, Self

from amaranth import Module, Signal, Value

__all__ = ["Stage"]


class Stage:
    """One cycle of a step's way. `valid` says that a step is here, and `stage[name]` is its field.

    A field gets registers only as far down as it is asked for. An idle pipeline holds still, which
    saves power, and lets a simulator skip its logic.
    """

    def __init__(self, m: Module, valid: Any, step: Any, depth: int = 0) -> None:
        self._m, self._step, self._fields = m, step, dict[str, Any]()
        self.valid, self.depth = valid, depth

    def __getitem__(self, name: str) -> Any:
        if not isinstance(self._step, Stage):
            return self._step[name]
        if name not in self._fields:
            self._fields[name] = self._step.keep(self._step[name], name)
        return self._fields[name]

    @cached_property
    def next(self) -> Self:
        """The stage after this one."""
        return self.passing(1)

    def passing(self, condition: Any) -> Self:
        """A next stage, for only the steps that meet a condition."""
        valid = Signal(name=f"valid_stage{self.depth + 1}")
        self._m.d.sync += valid.eq(self.valid & condition)
        return type(self)(self._m, valid, self, self.depth + 1)

    def after(self, cycles: int) -> Self:
        """The stage that many further on."""
        return self.next.after(cycles - 1) if cycles else self

    def keep(self, value: Any, name: str, cycles: int = 1) -> Any:
        """A value of this stage, as a later one has it."""
        if not cycles:
            return value
        register = Signal(
            Value.cast(value).shape(), name=f"{name}_stage{self.depth}", reset_less=True
        )
        with self._m.If(self.valid):
            self._m.d.sync += register.eq(value)
        kept = register if isinstance(value, Value) else value.shape()(register)
        return self.next.keep(kept, name, cycles - 1) if cycles > 1 else kept

    def keep_all(self, values: Any, name: str, cycles: int = 1) -> list[Any]:
        """Likewise, for a value in each lane."""
        return [self.keep(value, f"{name}{lane}", cycles) for lane, value in enumerate(values)]
