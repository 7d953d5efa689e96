"""What a device's registers say is wrong with it, in words."""

from collections.abc import Mapping, Sequence

from systolica_hw.spec.chips import Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.errors import ConfigError
from systolica_hw.spec.isa import ISA_VERSION, Await, Command, Engine
from systolica_hw.spec.link import Link
from systolica_hw.spec.registers import (
    ACTIVITY_BITS,
    MAGIC,
    Activity,
    Feature,
    Register,
    core_offset,
)

from ...disassembler import disassemble
from ...errors import DeviceError, DeviceTimeoutError, FaultError
from ...faults import first_fault
from ..ordering.deadlock import SyncPoint, sender_of

__all__ = ["as_built", "barrier_mismatch", "check_identity", "fault_error", "timeout_error"]

_Oldest = Sequence[Mapping[Engine, Command]]
"""For each core, each engine's oldest unfinished command, in program order."""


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
            f"and that of {config} is {config.id:#010x}. Give the config.toml that was "
            "generated with its Verilog"
        )


def as_built(link: Link, config: Config) -> Config:
    """A configuration with the parts that the device announces, but for any that it turns off."""
    announced = link.read_register(Register.FEATURES)
    for feature in Feature:
        if getattr(config, feature.key) is not False and config.can_have(feature.key):
            config = config.with_part(feature.key, bool(announced & feature))
    return config


def fault_error(links: Sequence[Link], config: Config, oldest: _Oldest) -> DeviceError:
    """Explain a fault. Of several chips, it is that of the one which stopped the others."""
    words = [link.read_register(Register.FAULT) for link in links]
    if (site := first_fault(words, config)) is None:
        return DeviceError(
            f"the device has stopped, but its FAULT register reads {max(words):#010x}, which "
            "names no fault: check its clock, its reset and the bus to its registers"
        )
    fault, core, engine = site
    if engine is not None:
        place, command = f"the {engine.name.lower()} engine", oldest[core].get(engine)
    elif site.in_links:
        place, command = "the links", None
    else:
        place, command = "fetch or decode", next(iter(oldest[core].values()), None)
    if len(oldest) > 1:
        place += f" of {Chips(len(links)).name(config, core)}"
    error = FaultError(f"{fault.name} in {place}. {fault.doc}{_command_line(command)}")
    error.fault, error.command, error.core = fault, encode(command) if command else b"", core
    return error


def timeout_error(
    links: Sequence[Link],
    config: Config,
    oldest: _Oldest,
    cycles: int,
    unfinished: Sequence[SyncPoint] = (),
) -> DeviceTimeoutError:
    """Say what each engine is doing and on which command, and whose signal each core awaits."""
    lines, chips = [f"no command has finished for {cycles:,} cycles"], Chips(len(links))
    for core, commands in enumerate(oldest):
        place = f"{chips.name(config, core)}, " if oldest[1:] else ""
        chip, number = divmod(core, config.cores)
        activities = links[chip].read_register(core_offset(number) + Register.ACTIVITY)
        for engine in config.engines:
            activity = Activity((activities >> ACTIVITY_BITS * engine) % (1 << ACTIVITY_BITS))
            state = f"{place}{engine.name.lower()} engine: {activity.name}. {activity.doc}"
            if activity is Activity.IDLE and engine in commands:
                state += " Fetch or dispatch has not delivered this one:"
            lines.append(state + _command_line(command := commands.get(engine)))
            if activity is Activity.SIGNAL and isinstance(command, Await):
                sender = sender_of(config, chips, core, command, unfinished)
                lines.append(
                    f"    {chips.name(config, core)} waits for {_awaited(config, chips, sender)}"
                )
    return DeviceTimeoutError("\n".join(lines))


def barrier_mismatch(counts: Sequence[int]) -> str:
    """Say that the cores, which have these numbers of barriers, would wait for ever."""
    each = ", ".join(f"core {core} has {count}" for core, count in enumerate(counts))
    return f"the cores' barriers do not match, so some would wait for ever: {each}"


def _command_line(command: Command | None) -> str:
    return f"\n    {disassemble(command)}" if command else ""


def _awaited(config: Config, chips: Chips, sender: SyncPoint | None) -> str:
    if sender is None:
        return "a signal that has been sent and has not arrived: look at the links"
    return f"{chips.name(config, sender.core)}, which has yet to send {disassemble(sender.command)}"
