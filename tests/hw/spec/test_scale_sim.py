import pytest

from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import load_config, read_config
from systolica_hw.spec.errors import ConfigError

TEXT = """\
[general]
run_name = 100% mine

[architecture_presets]
ArrayHeight: 8
ArrayWidth: 4
IfmapSramSzkB: 24
FilterSramSzkB: 16
OfmapSramSzkB: 12
Dataflow: os
Bandwidth: 7

[sparsity]
SparsitySupport: true
"""
ARRAY = Config(rows=8, cols=4, dataflow="os", scratchpad_kib=40, accumulator_kib=12)


@pytest.fixture
def save(tmp_path):
    def save(text, name="array.cfg"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.upper(),
        "\ufeff" + TEXT.replace("\n", " \r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(":", "\t="),
        TEXT.replace("\nArrayWidth", "\n    ArrayWidth"),
        "# A comment\n" + TEXT.replace("8", "8  # rows").replace("16", "16 ; KB"),
        TEXT.replace("os", '"os"'),
        TEXT.replace("SzkB", "Sz"),
    ],
)
def test_the_array_its_dataflow_and_its_memories_carry_over(save, text):
    assert load_config(save(text)) == ARRAY


def test_the_content_decides_the_format(save):
    assert load_config(save(TEXT, "array.ini")) == ARRAY
    assert read_config(save("# [architecture_presets]\nrows = 8")) == (Config(rows=8), None)


def test_one_line_names_all_that_is_lost(save):
    _, warning = read_config(path := save(TEXT))
    assert warning == (
        f"{path}: not carried over: separate ifmap and filter SRAMs (they share one scratchpad), "
        "[general], Bandwidth, [sparsity]"
    )


@pytest.mark.parametrize(
    ("old", "new", "cause", "remedy"),
    [
        ("os", "is", "input-stationary", "dataflow=ws"),
        ("os", "rs", "Dataflow is 'rs'", "dataflow=ws"),
        ("8", "128", "ArrayHeight is 128, but only 1 to 64", "rows=64"),
        ("8", "0", "ArrayHeight is 0", "rows=16"),
        ("8", "8,32", "ArrayHeight is '8,32', not a whole number", "rows=16"),
        ("ArrayWidth", "ArrayWidht", "gives no ArrayWidth", "cols=16"),
        ("24", "4090", "IfmapSramSzkB + FilterSramSzkB is 4106", "scratchpad_kib=4096"),
        ("8\nArrayWidth: 4", "65\nArrayWidth: 99", "ArrayWidth is 99", "rows=64 --set cols=64"),
    ],
)
def test_what_cannot_be_built_is_refused_until_it_is_overridden(save, old, new, cause, remedy):
    path = save(TEXT.replace(old, new))
    with pytest.raises(ConfigError) as raised:
        load_config(path)
    assert cause in str(raised.value)
    assert str(raised.value).endswith(f"add --set {remedy}")
    settings = remedy.split(" --set ")
    assert load_config(path, settings) == ARRAY.replace(**dict(s.split("=") for s in settings))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Bandwidth", "ArrayWidth", "line 11.*'ArrayWidth'.* already exists"),
        ("Bandwidth", "arraywidth", "ArrayWidth is given twice"),
        ("Bandwidth:", "Bandwidth", "line 11"),
        pytest.param(TEXT, "", "gives no ArrayHeight", id="empty"),
        ("[general]", "", "no section headers.*line: 2"),
        ("[architecture_presets]", "", r"not a TOML file.*\[architecture_presets\]"),
    ],
)
def test_a_malformed_file_is_refused_with_the_cause(save, old, new, message):
    with pytest.raises(ConfigError, match=message):
        load_config(save(TEXT.replace(old, new)))
