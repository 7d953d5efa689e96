import random
from collections import Counter as Tally

from systolica_hw.rtl.control.counters import Counters
from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import ENGINES, Engine
from systolica_hw.spec.registers import Activity, Counter, counters

from ..bench import bench_test, chance


def test_counters(simulate):
    simulate(Counters, Config(rows=3, cols=5))


@bench_test
async def each_counts_its_events_from_the_last_clear(bench, config):
    for _ in range(2):
        expected, busy_cycles = Tally(), []
        for cycle in range(100):
            events = {name: chance(0.3) for name in ("busy", "read_beat", "write_beat")}
            macs = random.randint(0, config.rows * config.cols)
            activity = random.choices(list(Activity), k=len(Engine))
            bench.events.set(events | {"macs": macs, "activity": activity})
            await bench.tick()
            busy_cycles += [cycle] * events["busy"]
            expected.update(READ_BEATS=events["read_beat"], WRITE_BEATS=events["write_beat"])
            expected.update(MACS=macs)
            for engine in ENGINES:
                if activity[engine] is not Activity.IDLE:
                    state = "BUSY" if activity[engine] is Activity.WORKING else "STALL"
                    expected[f"{engine.name}_{state}"] += 1
        expected[Counter.CYCLES.name] = busy_cycles[-1] - busy_cycles[0] + 1

        bench.events.set(0)
        await bench.tick(5)
        assert [port.get() for port in bench.values] == [expected[c.name] for c in counters(config)]
        bench.clear.set(1)
        await bench.tick()
        bench.clear.set(0)
