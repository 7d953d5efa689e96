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


class FreeClock(NarrowClock):
    real_time = True

    def read_register(self, offset):
        high, low = divmod(self.cycles, 2**32)
        return {Counter.CYCLES: low, Counter.CYCLES + 4: high}.get(offset, 0)


def test_cycles_that_pass_while_the_host_sleeps_are_counted():
    link = FreeClock()
    counters = Counters(link, Config())
    link.cycles = 3 * 2**32 + 5
    assert counters.take()[Counter.CYCLES] == 3 * 2**32 + 5
