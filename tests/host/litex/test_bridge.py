"""The bridge, between a manager that dawdles and a port that behaves as LiteDRAM's crossbar."""

import random
from collections import deque

import pytest
from litedram.common import LiteDRAMNativePort
from litex.gen.sim import passive, run_simulation
from litex.soc.interconnect.axi import RESP_DECERR, RESP_OKAY, AXIInterface

from systolica.litex.bridge import Bridge

WINDOW = range(0x4000_0000, 0x4000_2000)
HALF = len(WINDOW) // 2


class Bench:
    def __init__(self, beat_bits, port_bits, idle=0.3, depth=4):
        self.axi = AXIInterface(beat_bits, 32, id_width=2)
        self.word_bytes = 1 << (port_bits // 8).bit_length() - 1
        words = len(WINDOW) // self.word_bytes
        self.port = LiteDRAMNativePort("both", (words - 1).bit_length(), port_bits)
        self.bridge = Bridge(self.axi, self.port, WINDOW, depth)
        self.random, self.idle = random.Random(0), idle
        self.memory = bytearray(self.random.randbytes(len(WINDOW)))
        self.cycles = 0

    def run(self, *processes):
        run_simulation(self.bridge, [self._serve(), *processes])

    def send(self, channel, items):
        for item in items:
            while self.random.random() < self.idle:
                yield
            for field, value in {"valid": 1, **item}.items():
                yield getattr(channel, field).eq(value)
            yield
            while not (yield channel.ready):
                yield
            yield channel.valid.eq(0)

    def expect(self, channel, items, then=lambda number: None):
        for number, item in enumerate(items):
            while True:
                yield channel.ready.eq(self.random.random() >= 2 * self.idle)
                yield
                if (yield channel.valid) and (yield channel.ready):
                    break
            for field, value in item.items():
                assert (yield getattr(channel, field)) == value, (number, field)
            then(number)

    @passive
    def _serve(self):
        """In order and some cycles late, with no regard for `wdata.valid` or `rdata.ready`."""
        port, size, pending, writing = self.port, self.word_bytes, deque(), None
        while True:
            self.cycles += 1
            assert self.cycles < 5000, "it hangs"
            if writing is not None:
                data, we = (yield port.wdata.data), (yield port.wdata.we)
                for n in range(size):
                    if we >> n & 1:
                        self.memory[writing + n] = data >> 8 * n & 0xFF
            if (yield port.cmd.valid) and (yield port.cmd.ready):
                pending.append((self.cycles + 6, (yield port.cmd.we), (yield port.cmd.addr) * size))
            due = pending and pending[0][0] <= self.cycles and self.random.random() >= self.idle
            _, we, at = pending.popleft() if due else (0, None, 0)
            writing = at if we else None
            yield port.wdata.ready.eq(we == 1)
            yield port.rdata.valid.eq(we == 0)
            yield port.rdata.data.eq(int.from_bytes(self.memory[at : at + size], "little"))
            yield port.cmd.ready.eq(self.random.random() >= self.idle)
            yield

    def reads(self, bursts):
        """The processes that read bursts, each an address and a number of beats, and check them."""
        size, beats = self.axi.data_width // 8, []
        for number, (address, count) in enumerate(bursts):
            for n in range(count):
                beat = {"id": number % 4, "last": n == count - 1, "resp": response(address)}
                if address in WINDOW:
                    at = address - WINDOW.start + n * size
                    beat["data"] = int.from_bytes(self.memory[at : at + size], "little")
                beats.append(beat)
        return self.send(self.axi.ar, requests(bursts)), self.expect(self.axi.r, beats)

    def writes(self, bursts):
        """Likewise. When a burst is answered, memory must hold it."""
        size, beats, self.wanted = self.axi.data_width // 8, [], bytearray(self.memory)
        for address, count in bursts:
            for n in range(count):
                data, strb = self.random.randbytes(size), self.random.getrandbits(size)
                word = int.from_bytes(data, "little")
                beats.append({"data": word, "strb": strb, "last": n == count - 1})
                for byte in range(size):
                    if strb >> byte & 1 and address in WINDOW:
                        self.wanted[address - WINDOW.start + n * size + byte] = data[byte]

        def check(number):
            address, count = bursts[number]
            span = slice(address - WINDOW.start, address - WINDOW.start + count * size)
            assert address not in WINDOW or self.memory[span] == self.wanted[span]

        answers = [{"id": n % 4, "resp": response(at)} for n, (at, _) in enumerate(bursts)]
        return (
            self.send(self.axi.aw, requests(bursts)),
            self.send(self.axi.w, beats),
            self.expect(self.axi.b, answers, check),
        )


def requests(bursts):
    return [{"addr": at, "len": count - 1, "id": n % 4} for n, (at, count) in enumerate(bursts)]


def response(address):
    return RESP_OKAY if address in WINDOW else RESP_DECERR


@pytest.mark.parametrize(
    ("beat_bits", "port_bits"), [(32, 32), (32, 128), (64, 16), (128, 64), (128, 576)]
)
def test_bursts_at_any_beat_are_exact_and_strays_write_nothing(beat_bits, port_bits):
    bench, size = Bench(beat_bits, port_bits), beat_bits // 8

    def bursts(start):
        shapes = (1, 5), (7, 1), (8, 1), (9, 1), (10, 1), (11, 1), (14, 3), (HALF // size - 2, 2)
        inside = [(start + beat * size, count) for beat, count in shapes]
        return [*inside[:2], (WINDOW.start - size, 1), (WINDOW.stop, 2), *inside[2:]]

    bench.run(*bench.reads(bursts(WINDOW.start)), *bench.writes(bursts(WINDOW.start + HALF)))
    assert bench.memory == bench.wanted


def test_the_longest_burst_is_split_whole():
    bench = Bench(64, 32, idle=0, depth=16)
    bench.run(*bench.reads([(WINDOW.start, 256)]))
    assert bench.cycles < 2 * 256 + 16


@pytest.mark.parametrize("direction", [Bench.reads, Bench.writes])
def test_short_bursts_move_a_beat_a_cycle(direction):
    bench = Bench(32, 128, idle=0, depth=16)
    bench.run(*direction(bench, [(WINDOW.start + 12 * n, 2) for n in range(32)]))
    assert bench.cycles < 64 + 16
