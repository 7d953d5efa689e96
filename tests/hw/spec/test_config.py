import subprocess
import sys

import numpy as np
import pytest

from systolica_hw.spec.config import KEYS, Config
from systolica_hw.spec.config_file import PRESETS, dump_config, load_config
from systolica_hw.spec.errors import ConfigError


def test_every_key_is_described():
    assert list(KEYS) == list(Config.model_fields)


def test_specification_imports_without_amaranth():
    code = "import sys, systolica_hw.spec.limits; sys.exit('amaranth' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rows": 0}, "rows = 0 is not allowed: it must be an integer from 1 to 64"),
        ({"cols": 65}, "cols = 65 .* 1 to 64"),
        ({"rows": True}, "rows = True .* an integer"),
        ({"rows": 2.5}, "rows = 2.5 .* an integer"),
        ({"rows": None}, "rows = None .* an integer"),
        ({"bus_bits": 48}, "bus_bits = 48 .* 32, 64, 128, 256 or 512"),
        ({"dtype": "int3"}, "dtype = 'int3' .* \"int8\""),
        ({"counters": 1}, "counters = 1 .* true or false"),
        ({"colls": 4}, "unknown configuration key 'colls': did you mean 'cols'"),
        ({"rows\udcff": 4}, r"unknown configuration key 'rows\\udcff': did you mean 'rows'"),
        ({"cols": 4, "rescale_lanes": 8}, r"rescale_lanes = 8 .* at most cols \(4\)"),
        ({"unaligned": False}, "unaligned = false .* true with dma_padding and transposer on"),
        ({"addr_bits": 16, "scratchpad_kib": 16, "ring_commands": 1024}, "at least 17 .* the ring"),
        ({"rows": 64, "scratchpad_kib": 8}, "scratchpad_kib = 8 .* at least 16"),
        ({"addr_bits": 16}, "addr_bits = 16 .* at least 19"),
    ],
)
def test_a_wrong_key_is_named_with_what_is_allowed(keys, message):
    with pytest.raises(ConfigError, match=message):
        Config(**keys)


def test_any_array_size_is_a_valid_configuration():
    for rows in range(1, 65):
        for cols in range(1, 65):
            assert Config(rows=rows, cols=cols).scratchpad.row_bytes >= max(rows, cols)


def test_numpy_integers_are_integers():
    assert Config(rows=np.int64(8)) == Config(rows=8)


def test_id_tells_hardware_apart_and_is_stable():
    assert Config().id == 0xA3A6BF43
    assert Config(rescale_lanes=16).id == Config().id
    assert Config(rows=8).id != Config(cols=8).id


@pytest.mark.parametrize("config", [*PRESETS.values(), Config(rows=3, cols=5, rescale_lanes=2)])
def test_a_saved_configuration_opens_whole(config, tmp_path):
    (tmp_path / "c.toml").write_text(dump_config(config))
    assert load_config(tmp_path / "c.toml") == config


@pytest.mark.parametrize(
    "text",
    [
        b"rows = 8\nbus_bits = 64\ncounters = false\n",
        b"\xef\xbb\xbf# mine\r\n\r\nROWS=8\r\nbus-bits = 64\r\nCounters = false",
        b'rows = "8"\nbus_bits = 64\ncounters = "False"\ndtype = "INT8"\n',
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "c.toml").write_bytes(text)
    assert load_config(tmp_path / "c.toml") == Config(rows=8, bus_bits=64, counters=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"rows: 8", "not a TOML file.*line 1"),
        (b"\xff\xfer\0", "line 1: this is not UTF-8"),
        (b"[systolica]\nrows = 8", r"top level, not under \[systolica\]"),
        (b"rows = 8\nRows = 4", "rows is given twice"),
        (b"rows = 99", "c.toml: rows = 99 is not allowed"),
        (b"self = 1", "unknown configuration key 'self'"),
        (b"format_version = 2", "format_version = 2"),
        pytest.param(b"rows = " + b"[" * 5000, "not a TOML file", id="nested"),
        pytest.param(b"#" * (2 << 20), "too large", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(text, message, tmp_path):
    (tmp_path / "c.toml").write_bytes(text)
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "c.toml")


def test_settings_override_a_preset():
    config = load_config("iCEBreaker", ["rows=2", " Rows = 8", "counters=true"])
    assert config == PRESETS["icebreaker"].replace(rows=8, counters=True)
    with pytest.raises(ConfigError, match="write key=value"):
        load_config(settings=["rows"])
    with pytest.raises(ConfigError, match=r"neither a preset .*icebreaker"):
        load_config("icebraker")
