"""Record what a release offers, in the folder of `tests/compatibility` named for its commit.

Run it with the Python of the release's checkout:

    RELEASE/.venv/bin/python tools/record_release.py

It builds a few small simulators, so that the traces and the serial replies come from the RTL.
"""

import ast
import contextlib
import dataclasses
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import serial

import systolica as sy
from systolica.board_simulation import Design, SimulatedBoard
from systolica.exploration import explore
from systolica_fpga.bridge.description import DESCRIPTION_BYTES, Description
from systolica_fpga.bridge.protocol import Operation, Request
from systolica_fpga.memory.spram import Spram
from systolica_hw.export.header import generate_header
from systolica_hw.spec.config_file import PRESETS, dump_config
from systolica_hw.spec.encoding import decode, encode
from systolica_hw.spec.formats import FORMATS
from systolica_hw.spec.isa import COMMAND_BYTES, COMMANDS, OPCODE_BITS
from systolica_hw.spec.registers import Register

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.compatibility import command_line, interface, operands
from tests.docs.manual import ROOT, Page

RELEASE = Path(sy.__file__).parents[2]
PAGES = [Page(path) for path in (RELEASE / "README.md", *sorted(RELEASE.glob("docs/*.md")))]

MODULES = """
    systolica systolica.analysis systolica.board_simulation systolica.cli systolica.compiler
    systolica.errors systolica.executor systolica.exploration systolica.networks systolica.verify
    systolica.boards.simulation systolica.fpga systolica.ops systolica.workloads
    systolica_sim.memory_model systolica_sim.progress
"""
"""All that these list in `__all__` is public."""

NAMES = """
    systolica.operators.attention.Attention systolica.operators.attention.Scales
    systolica_fpga.board.Board systolica_fpga.serial_link.SerialError systolica_fpga.system.System
    systolica_fpga.vendor.Family systolica_hw.rtl.memory.ram.Ram
    systolica_hw.rtl.parts.multiplier.Multiplier systolica_hw.rtl.parts.multiplier.PairMultiplier
    systolica_hw.spec.registers.Activity systolica_hw.spec.registers.Control
    systolica_hw.spec.registers.Interrupt systolica_hw.spec.registers.Status
    systolica_sim.cocotb.monitors.Axi4Monitor systolica_sim.cocotb.monitors.AxiLiteMonitor
    systolica_sim.cocotb.monitors.Channel systolica_sim.cocotb.monitors.KnownMonitor
    systolica_sim.cocotb.monitors.ProtocolError
"""
"""The public names that no example imports. Most are named in the manual's prose."""

OBTAINED = """
    dev.stream.lap() dev.config.format dev.config.scratchpad
    schedule.a schedule.loops[0] graph.nodes[0] graph.edges[0] graph.edges[0].reason
    sy.Load.opcode sy.Load.engine sy.Vector().a_type sy.Vector().lookup sy.Vector().operation
    sy.Vector().reduction explored.goals
    analysis.bottleneck analysis.commands analysis.cores[0] analysis.critical_path
    analysis.critical_path.steps[0] analysis.energy analysis.engines['load'] analysis.overlap
    analysis.probes analysis.read analysis.roofline analysis.runs[0]
    analysis.series analysis.timeline
    networks.LayerNorm('',tensor,tensor).norm workloads.GemmLayer.random('',4,4,4).a
    declared('systolica.Build','critical_path') declared('systolica.verify.Outcome','run')
    declared('systolica_sim.backends.open_link') declared('systolica_sim.toolchain.find')
"""
"""For each class that users get without importing it, an expression in `interface.samples`."""

JSON_COMMANDS = [
    "run 8x8x8 --backend model --jobs 1 --json",
    "run attention:1x8x8 --backend model --jobs 1 --json",
    "estimate 8x8x8 --json",
    "explore 8x8x8 --sweep rows=4,8 --budget pes=64 --host-share 0.2 --predict --jobs 1 --json",
    "analyze traces/cores.fst --json",
]

EXAMPLES = ["kernel.py", "attention_block.py", "layers/separable.csv"]
"""The programs that run on the model, and the files that the manual's Python reads."""

SMALL = sy.Config(rows=2, cols=2, bus_bits=32, scratchpad_banks=2, vector_lanes=2, rescale_lanes=1)
GEMM = sy.Gemm(24, 20, 40)
CONV = sy.Conv2d(1, 7, 6, 4, 6, (3, 2), (2, 1), ((1, 0), (0, 1)), (1, 2), groups=2, bias=True)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def write_json(path, value):
    write(path, json.dumps(value, indent=1) + "\n")


def write_table(path, entries):
    """Write a JSON object with one line for each key."""
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    write(path, "{\n" + ",\n".join(lines) + "\n}\n")


def record_interface(scratch):
    modules = map(import_module, MODULES.split())
    names = [f"{module.__name__}.{name}" for module in modules for name in module.__all__]
    sources = [each.text for page in PAGES for each in page.examples if each.language == "python"]
    sources += [path.read_text(encoding="utf-8") for path in RELEASE.glob("examples/**/*.py")]
    imported = {
        f"{node.module}.{alias.name}"
        for source in sources
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("systolica")
        for alias in node.names
    }
    names += sorted(imported.difference(MODULES.split()).union(NAMES.split()))
    names += [f"({expression})" for expression in OBTAINED.split()]
    with interface.samples("traces/cores.fst", scratch) as samples:
        objects = {name: interface.resolve(name, samples) for name in names}
    write_json("interface.json", interface.describe(objects))


def record_command_line():
    write_json("flags.json", command_line.describe_commands())
    printed = {command: command_line.printed_json(command) for command in JSON_COMMANDS}
    write_json("json_keys.json", {key: sorted(command_line.keys(x)) for key, x in printed.items()})


def record_manual():
    """Keep each page's Python, and the TOML files that it may read."""
    for page in PAGES:
        kept = [each for each in page.examples if each.language in ("python", "toml")]
        blocks = []
        for example in kept:
            blocks.append(f"```{example.language}\n{example.text}```\n")
            # A later release may choose better schedules, and take fewer cycles.
            if example.output and not re.search(r"default_schedule|predict|cycles", example.text):
                blocks.append(f"```text\n{example.output}```\n")
        if any(example.language == "python" for example in kept):
            write(f"manual/{page.name}", "\n".join(blocks))
    for name in EXAMPLES:
        write(f"examples/{name}", (RELEASE / "examples" / name).read_text(encoding="utf-8"))


def record_configurations():
    configs = PRESETS | {
        "cores": SMALL.replace(cores=2, dataflow="os"),
        **{dtype: sy.Config(dtype=dtype) for dtype in FORMATS if dtype != "int8"},
    }
    for name, config in configs.items():
        write(f"configurations/{name}.toml", dump_config(config))
    write_json("configurations.json", {name: config.id for name, config in configs.items()})
    write("systolica.h", generate_header(configs["cores"]))


def record_schedules():
    blocks = sy.Schedule(GEMM).split("m", [16, 4]).split("n", 16).split("k", 16).split("m", 8)
    staged = blocks.reorder("n", "m").keep("a", "m").keep("b", "run").buffer("a", 2).buffer("c", 2)
    pointwise = sy.Conv2d(2, 5, 4, 8, 16, bias=True, rescale=True, column_zeros=True)
    schedules = {
        "whole": sy.Schedule(GEMM),
        "staged": staged.place("a", range(2)).place("c", 0, 1).epilogue("m").stagger(1, 2),
        "batched": sy.default_schedule(sy.Gemm(8, 20, 12, (2, 1), (1, 3), transpose_b=True)),
        "cores": sy.Schedule(GEMM).split("k", 16).bind("m", 2, multiple=4).bind("n", 2, 16),
        "convolution": sy.default_schedule(CONV),
        "convolution_grid": sy.default_schedule(sy.Conv2d(1, 16, 16, 8, 16, 3), sy.Config(cores=4)),
        "depthwise": sy.default_schedule(sy.Conv2d(1, 6, 6, 8, 8, 3, padding=1, groups=8)),
        "fused": sy.Schedule(pointwise).fuse("y", "x").split("yx", 8),
    }
    Path("schedules").mkdir()
    for name, schedule in schedules.items():
        schedule.save(f"schedules/{name}.json")
    write_table("schedules.json", {key: dataclasses.asdict(x) for key, x in schedules.items()})


def record_tuned(scratch):
    """Tuning names each file. It then gets a poor schedule, which no search would choose."""
    slow = {"latency": 5, "stall": 0.25}
    cases = {
        "product": (sy.Schedule(GEMM).split("k", 7).split("m", 5), {}, False),
        "convolution": (sy.Schedule(CONV).split("g", 1).split("x", 2), slow, True),
    }
    recorded = {}
    for name, (schedule, memory, one_at_a_time) in cases.items():
        cache = scratch / name
        with (
            sy.Device(SMALL, memory=sy.MemoryModel(**memory), serial=one_at_a_time) as dev,
            mock.patch.dict(os.environ, SYSTOLICA_CACHE=str(cache)),
        ):
            operands.run(dev, schedule.operator, tune=True)
        (path,) = cache.rglob("*.json")
        schedule.save(path)
        shutil.copytree(cache, "cache", dirs_exist_ok=True)
        file = Path("cache", path.relative_to(cache)).as_posix()
        conditions = {"config": SMALL.changes, "memory": memory, "serial": one_at_a_time}
        recorded[name] = {"file": file, **conditions}
    write_table("tuned.json", recorded)


def record_traces(scratch):
    a, counted = np.ones((4, 4), np.int8), {}
    with sy.Device(SMALL.replace(cores=2), trace=scratch / "cores.fst") as dev:
        dev.matmul(a, a, schedule=sy.Schedule(sy.Gemm(4, 4, 4)).bind("m", 2))
        dev.add(a, a)
    quick = sy.MemoryModel(latency=2)
    with sy.Device(SMALL, "cocotb-icarus", quick, trace=scratch / "product.vcd") as dev:
        dev.matmul(a[:3, :2], a[:2, :2])
    Path("traces").mkdir()
    for name in "cores.fst", "product.vcd":
        figures = sy.analyze(shutil.copy(scratch / name, "traces")).as_dict()
        # Advice may improve, and the configuration has files of its own.
        del figures["bottleneck"], figures["config"]
        counted[name] = counts(figures)
    write_table("traces.json", counted)


def counts(figures):
    """What is left of an analysis without its words and its fractions."""
    if isinstance(figures, dict):
        return {key: counts(x) for key, x in figures.items() if not isinstance(x, str | float)}
    return list(map(counts, figures)) if isinstance(figures, list | tuple) else figures


def record_commands():
    """Each kind with its defaults, and then with random values in all its fields."""
    draw, recorded = random.Random(0), {}
    for opcode, kind in COMMANDS.items():
        commands = [kind()]
        while len(commands) < 7:
            word = draw.getrandbits(8 * COMMAND_BYTES - OPCODE_BITS) << OPCODE_BITS | opcode
            with contextlib.suppress(sy.InputError):
                commands.append(decode(word.to_bytes(COMMAND_BYTES, "little")))
        for number, command in enumerate(commands):
            entry = {"bytes": encode(command).hex(), "fields": dataclasses.asdict(command)}
            recorded[f"{kind.__name__} {number}"] = entry
    write_table("commands.json", recorded)


def record_frames():
    """A request of each kind, and what a simulated board answers."""
    requests = {
        "describe": Request.read(Operation.DESCRIBE, 0, DESCRIPTION_BYTES),
        "write memory": Request.write_memory(0x1_07F8, bytes(range(0xA0, 0xA8))),
        "read memory": Request.read(Operation.READ_MEMORY, 0x1_07FA, 5),
        "write register": Request.write_register(Register.RING_BASE, 0x1_2340),
        "read register": Request.read(Operation.READ_REGISTER, Register.RING_BASE, 4),
        # The ring holds no command, so the device faults and raises `irq`.
        "blank the ring": Request.write_memory(0x1_2340, bytes(COMMAND_BYTES)),
        "ring the doorbell": Request.write_register(Register.DOORBELL, 1),
        "read the fault": Request.read(Operation.READ_REGISTER, Register.FAULT, 4),
    }
    design, recorded = Design.around(Spram(PRESETS["icebreaker"]), clock_hz=33e6), {}
    with SimulatedBoard(design) as board, serial.Serial(board.port, 3_000_000, timeout=60) as port:
        for tag, (name, request) in enumerate(requests.items(), 8):
            port.write(sent := request.encode(tag))
            reply = request.find_reply(tag, received := port.read(request.reply_bytes))
            recorded[name] = {
                "request": vars(request) | {"data": request.data.hex()},
                "tag": tag,
                "sent": sent.hex(),
                "received": received.hex(),
                "reply": {"data": reply.data.hex(), "irq": reply.irq},
            }
    write_table("frames.json", recorded)
    described = Description.decode(bytes.fromhex(recorded["describe"]["reply"]["data"]))
    write_table("board.json", vars(described) | {"config": described.config.model_dump()})


def main():
    git = ["git", "-C", RELEASE, "rev-parse", "--short=7", "HEAD"]
    target = ROOT / "tests/compatibility" / subprocess.check_output(git, text=True).strip()
    if target.exists():
        sys.exit(f"{target} exists already: delete it to record that release again")
    with tempfile.TemporaryDirectory() as temporary:
        scratch, folder = Path(temporary), Path(temporary, "release")
        folder.mkdir()
        with contextlib.chdir(folder):
            record_manual()
            record_configurations()
            record_commands()
            record_schedules()
            record_tuned(scratch)
            record_traces(scratch)
            record_frames()
            explore("8x8x8", {"rows": [2]}, SMALL, measure="all", jobs=1, record="sweep.jsonl")
            record_command_line()
            record_interface(scratch)
        shutil.copytree(folder, target)
    print(f"Recorded {target}")


if __name__ == "__main__":
    main()
