from systolica import Config
from systolica.runtime.control.counters import Counters
from systolica_hw.spec.registers import Counter


class NarrowClock:
    cycles = 0

    def read_register(self, offset):
        return self.cycles % 2**24 if offset == Counter.CYCLES else 0

    def write_register(self, offset, value):
        self.cycles = 0


def test_cycles_are_followed_past_the_counters_width():
    link = NarrowClock()
    counters = Counters(link, Config(counter_bits=24))
    for _ in range(10_000):
        link.cycles += 4000
        counters.allow_for(4096)
    assert counters.take()[Counter.CYCLES] == 40_000_000
    assert counters.take()[Counter.CYCLES] == 0
