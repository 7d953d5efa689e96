"""The files that a release wrote open whole, and mean what they meant."""

import json
import re
import shutil
import tomllib

import numpy as np
import pytest

import systolica as sy
from systolica.exploration import explore
from systolica.exploration.record import Record
from systolica.workloads import parse_workload
from systolica_fpga.bridge.description import Description
from systolica_fpga.bridge.protocol import Operation, Request
from systolica_hw.export.header import generate_header
from systolica_hw.spec.encoding import decode, encode

from . import operands
from .releases import each_entry, each_release, read_json


def project(value, recorded):
    """The parts of an object that recorded JSON names, in the shape of that JSON."""
    if isinstance(recorded, dict):
        part = dict.__getitem__ if isinstance(value, dict) else getattr
        return {key: project(part(value, key), each) for key, each in recorded.items()}
    if isinstance(recorded, list):
        return [project(*pair) for pair in zip(value, recorded, strict=True)]
    return value


@each_entry("configurations.json")
def test_a_configuration_keeps_its_keys_and_its_id(release, name, recorded):
    path = release / f"configurations/{name}.toml"
    config, keys = sy.load_config(path), tomllib.loads(path.read_text())
    del keys["format_version"]
    assert project(config, keys) == keys
    # The id leaves out the keys that have their default, so it also shows if one has changed.
    assert config.id == recorded


@each_entry("schedules.json")
def test_a_schedule_keeps_its_fields_and_runs(release, name, recorded, empty_cache):
    schedule = sy.Schedule.load(release / f"schedules/{name}.json")
    assert project(schedule, recorded) == recorded
    shared = any(loop.bound for loop in schedule.loops)
    with sy.Device(sy.Config(cores=4 if shared else 1), "model") as dev:
        result = operands.run(dev, schedule.operator, schedule=schedule)
        np.testing.assert_array_equal(result, operands.run(dev, schedule.operator))


@each_entry("tuned.json")
def test_a_tuned_schedule_is_found_and_used(release, name, recorded, empty_cache):
    schedule = sy.Schedule.load(release / recorded["file"])
    operator, config = schedule.operator, sy.Config(**recorded["config"])
    memory, serial = sy.MemoryModel(**recorded["memory"]), recorded["serial"]

    def predicted(subject):
        return sy.predict(subject, config, memory, serial)

    def commands(**options):
        with sy.Device(config, "model", memory, serial) as dev, dev.stream.recording() as enqueued:
            operands.run(dev, operator, **options)
        return enqueued

    assert predicted(operator) != predicted(schedule)
    assert commands() != commands(schedule=schedule)
    shutil.copytree(release / "cache", empty_cache, dirs_exist_ok=True)
    assert predicted(operator) == predicted(schedule)
    assert commands() == commands(schedule=schedule)


@each_release
def test_a_sweeps_record_is_read_whole_and_can_be_added_to(release, tmp_path, empty_cache):
    """A step's key covers the source that computed it, so only that release would resume it."""
    path = shutil.copyfile(release / "sweep.jsonl", tmp_path / "sweep.jsonl")
    _, *steps = map(json.loads, path.read_text().splitlines())
    runs = [explore("4x4x4", {"rows": [4]}, measure="none", jobs=1, record=path) for _ in range(2)]
    assert [each.resumed for each in runs] == [0, 1]
    record = Record(parse_workload("8x8x8"), path, fresh=False)
    assert steps
    assert [record.recall(step["key"]) for step in steps] == [step["result"] for step in steps]


@each_entry("traces.json")
def test_a_trace_gives_the_same_counts(release, name, recorded):
    assert project(sy.analyze(release / "traces" / name).as_dict(), recorded) == recorded


@each_entry("commands.json")
def test_a_command_has_the_same_bytes(release, name, recorded):
    data, kind = bytes.fromhex(recorded["bytes"]), getattr(sy, name.split()[0])
    command = decode(data)
    assert type(command) is kind
    assert project(command, recorded["fields"]) == recorded["fields"]
    assert encode(command) == data


@each_release
def test_the_register_map_and_the_rest_of_the_c_header_are_the_same(release):
    def definitions(header):
        return dict(re.findall(r"^#define (\w+) (.*)", header, re.MULTILINE))

    recorded = definitions((release / "systolica.h").read_text())
    now = definitions(generate_header(sy.load_config(release / "configurations/cores.toml")))
    assert "SYSTOLICA_REG_DOORBELL" in recorded
    assert project(now, recorded) == recorded


@each_entry("frames.json")
def test_a_board_gets_the_same_request_and_its_reply_is_understood(release, name, recorded):
    fields, tag = recorded["request"], recorded["tag"]
    operation, data = Operation(fields["operation"]), bytes.fromhex(fields["data"])
    request = Request(operation, fields["address"], fields["last"], data)
    assert request.encode(tag).hex() == recorded["sent"]
    reply = request.find_reply(tag, bytes.fromhex(recorded["received"]))
    assert {"data": reply.data.hex(), "irq": reply.irq} == recorded["reply"]


@each_release
def test_a_boards_description_is_understood(release):
    rom = bytes.fromhex(read_json(release / "frames.json")["describe"]["reply"]["data"])
    recorded = read_json(release / "board.json")
    assert project(Description.decode(rom), recorded) == recorded


def test_a_part_that_was_lost_is_found():
    recorded = {"loops": [{"axis": "m", "sizes": [2]}]}
    schedule = sy.Schedule(sy.Gemm(4, 4, 4))
    assert project(schedule.split("m", 2), recorded) == recorded
    assert project(schedule.split("m", 3), recorded) != recorded
    with pytest.raises(ValueError, match="longer"):
        project(schedule, recorded)
