"""Clients that fight over a banked memory, checked every cycle against a flat array of bytes."""

import random
from collections import Counter
from dataclasses import dataclass

from ..bench import chance, now

__all__ = ["Access", "fight"]


@dataclass
class Access:
    """`places` is the byte address that each lane of the port's data stands for."""

    address: int
    payload: object
    places: list


async def fight(bench, geometry, *, latency, step, readers, writers, cycles=400):
    """`readers` and `writers` map each client, by priority, to a function from address to `Access`.

    Addresses are multiples of `step`, and crowd around the ends of banks.
    """
    row_bytes, bank_bytes = geometry.row_bytes, geometry.bank_rows * geometry.row_bytes
    ends = [bank.stop * row_bytes for bank in geometry.banks]
    crowd = [at for end in ends for at in range(end - 2 * row_bytes, end + row_bytes, step)]
    crowd = [at for at in crowd if at + row_bytes <= geometry.size]
    reads = {getattr(bench, f"read_{name}").request: make for name, make in readers.items()}
    data = {
        getattr(bench, f"read_{name}").request: getattr(bench, f"read_{name}").data
        for name in readers
    }
    writes = {getattr(bench, f"write_{name}"): make for name, make in writers.items()}
    memory, offered, due, seen = {}, {}, {}, Counter()

    def offer(stream, make):
        if stream not in offered and chance(0.7):
            offered[stream] = access = make(random.choice(crowd))
            if stream in writes:
                size = len(access.places)
                access.payload |= {
                    "data": random.randbytes(size),
                    "strobe": random.getrandbits(size),
                }
            stream.offer(access.payload)
        elif stream not in offered:
            stream.withdraw()

    def served(streams):
        """Check the arbitration, and yield the accesses that won."""
        taken = set()
        for stream in filter(offered.__contains__, streams):
            address = offered[stream].address
            banks = {address // bank_bytes, (address + row_bytes - 1) // bank_bytes}
            assert stream.fired() == banks.isdisjoint(taken)
            seen.update(conflicts=not stream.fired(), straddles=len(banks) > 1)
            taken |= banks
            if stream.fired():
                yield stream, offered.pop(stream)

    for _ in range(cycles):
        for stream, make in (reads | writes).items():
            offer(stream, make)
        await bench.tick()
        written = {
            place: access.payload["data"][lane]
            for _, access in served(writes)
            for lane, place in enumerate(access.places)
            if access.payload["strobe"] >> lane & 1
        }
        # A byte that is read in the cycle of its write, or before any, is unspecified.
        for stream, access in served(reads):
            due[stream, now() + latency] = {
                lane: memory[place]
                for lane, place in enumerate(access.places)
                if place in memory and place not in written
            }
        memory |= written
        for stream, port in data.items():
            if expected := due.pop((stream, now()), None):
                found = port.get_bytes()
                assert {lane: found[lane] for lane in expected} == expected
                seen.update(checked=1)

    assert seen["conflicts"] and seen["checked"] > cycles // 4
    assert seen["straddles"] or step == row_bytes or len(ends) == 1
