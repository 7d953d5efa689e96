"""What a device's registers say is wrong with it, in words."""

from collections.abc import Mapping

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.errors import ConfigError
from systolica_hw.spec.isa import ENGINES, ISA_VERSION, Command, Engine
from systolica_hw.spec.link import Link
from systolica_hw.spec.registers import (
    ACTIVITY_BITS,
    FAULT_ENGINE_SHIFT,
    MAGIC,
    Activity,
    Fault,
    Register,
)

from ..disassembler import disassemble
from ..errors import DeviceError, DeviceTimeoutError, FaultError

__all__ = ["check_identity", "fault_error", "timeout_error"]


def check_identity(link: Link, config: Config) -> None:
    """Raise unless `link` leads to an accelerator that was generated from `config`."""
    if (magic := link.read_register(Register.MAGIC)) != MAGIC:
        raise DeviceError(
            f"this is no Systolica device: its MAGIC register reads {magic:#010x}, "
            f"not {MAGIC:#010x}"
        )
    if (version := link.read_register(Register.ISA_VERSION)) != ISA_VERSION:
        raise DeviceError(
            f"the device has ISA version {version}, and this runtime needs {ISA_VERSION}"
        )
    if (found := link.read_register(Register.CONFIG_ID)) != config.id:
        raise ConfigError(
            f"the device was generated from another configuration: its id is {found:#010x}, "
            f"and that of {config} is {config.id:#010x}"
        )


def fault_error(link: Link, oldest: Mapping[Engine, Command]) -> FaultError:
    """Explain a fault, given each engine's oldest unfinished command in program order."""
    number, code = divmod(link.read_register(Register.FAULT), 1 << FAULT_ENGINE_SHIFT)
    fault = Fault(code)
    if number:
        engine = Engine(number - 1)
        place, command = f"the {engine.name.lower()} engine", oldest.get(engine)
    else:
        place, command = "fetch or decode", next(iter(oldest.values()), None)
    error = FaultError(f"{fault.name} in {place}. {fault.doc}{_command_line(command)}")
    error.fault, error.command = fault, encode(command) if command else b""
    return error


def timeout_error(link: Link, oldest: Mapping[Engine, Command], cycles: int) -> DeviceTimeoutError:
    """Say what each engine is doing, and on which command."""
    activities = link.read_register(Register.ACTIVITY)
    lines = [f"no command has finished for {cycles:,} cycles"]
    for engine in ENGINES:
        activity = Activity((activities >> ACTIVITY_BITS * engine) % (1 << ACTIVITY_BITS))
        state = f"{engine.name.lower()} engine: {activity.name}. {activity.doc}"
        if activity is Activity.IDLE and engine in oldest:
            state += " Fetch or dispatch has not delivered this one:"
        lines.append(state + _command_line(oldest.get(engine)))
    return DeviceTimeoutError("\n".join(lines))


def _command_line(command: Command | None) -> str:
    return f"\n    {disassemble(command)}" if command else ""
