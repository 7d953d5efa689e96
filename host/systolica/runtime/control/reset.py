"""Resetting a device's chips."""

from collections.abc import Sequence

from systolica_hw.spec.link import Link
from systolica_hw.spec.registers import Control, Register, Status

from ...errors import DeviceTimeoutError

__all__ = ["reset_chips"]

_POLL_CYCLES = 64


def reset_chips(links: Sequence[Link], actions: int, timeout_cycles: int) -> None:
    """Write some `actions` with a reset among them to every chip, and wait until all are at rest.

    A chip that was still stopped from before may hear of its neighbour's reset only after its own,
    and so stop again. It is then reset again, which its neighbours do not hear of.
    """
    for link in links:
        link.write_register(Register.CONTROL, actions)
    for _ in range(0, timeout_cycles, _POLL_CYCLES):
        # The first chips are asked twice, in case that they stopped while the others were asked.
        statuses = [link.read_register(Register.STATUS) for link in (*links, *links[:-1])]
        if not any(status & sum(Status) for status in statuses):
            return
        for link, status in zip(links, statuses, strict=False):
            if status & Status.FAULTED:
                link.write_register(Register.CONTROL, Control.RESET)
        links[0].wait(_POLL_CYCLES)
    cause = ", or a link has not carried its last packets" if links[1:] else ""
    raise DeviceTimeoutError(
        f"the device did not reset within {timeout_cycles:,} cycles: main memory has not "
        f"completed its bursts{cause}"
    )
