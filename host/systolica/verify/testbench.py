"""The cocotb test module that runs a `Job` inside a simulator, one test for each of its runs."""

import json
import pickle
import random
from pathlib import Path
from typing import Any

import cocotb
from cocotb.task import bridge

from systolica_hw.spec.memory_model import MemoryModel
from systolica_sim.cocotb.monitors import ProtocolError, watch

from ..disassembler import disassemble
from .arena import Layout
from .bench import Bench
from .cases import CASES
from .coverage import bins_hit
from .jobs import JOB, NOTES, Job
from .observer import Observer
from .rig import Rig

__all__ = ["run"]

_job: Job = pickle.loads(Path(JOB).read_bytes())


@cocotb.test()
@cocotb.parametrize(index=range(len(_job.runs)))
async def run(dut: Any, index: int) -> None:
    """Reset the device and run one case. Pass or fail, add a line to the notes."""
    config, (name, seed) = _job.config, _job.runs[index]
    case, rng = CASES[name], random.Random(f"{name} {seed}")
    layout = Layout.draw(config, rng)
    memory = MemoryModel(
        latency=rng.choice(case.latencies),
        stall=rng.choice(case.stalls),
        seed=rng.getrandbits(64),
        base=layout.memory.start,
        size=len(layout.memory),
    )
    for port, value in _job.inputs.items():
        getattr(dut, port).value = value

    observer = Observer(dut, config, four_state=_job.simulator != "verilator")
    notes: dict[str, Any] = {"index": index}
    rig = await Rig.start(dut, config, memory)
    cocotb.start_soon(_monitor(dut, observer, notes))
    bench = Bench(dut, rig, observer, config, memory, layout, rng)
    try:
        await bridge(bench.start)()
        await bridge(case.body)(bench)
        notes["bins"] = bins_hit(config, bench.compared, observer.seen)
    except BaseException:
        # A monitor that fails the test cancels this coroutine, which is no `Exception`.
        notes["program"] = disassemble(b"".join(bench.tap.announced))
        raise
    finally:
        with Path(NOTES).open("a") as file:
            print(json.dumps(notes | {"cycles": rig.cycle}), file=file)


async def _monitor(dut: Any, observer: Observer, notes: dict[str, Any]) -> None:
    try:
        await watch(dut.clk, dut.rst, observer)
    except ProtocolError as error:
        # cocotb would report this in a group, with what cancelling the case's thread raises.
        notes["failure"] = str(error)
        raise
