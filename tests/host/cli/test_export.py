from pathlib import Path

import pytest

from ..tflite_models.zoo import packed


@pytest.fixture(autouse=True)
def files(cli):
    Path("model.tflite").write_bytes(packed("residual"))


def test_a_model_and_its_compiled_form_give_the_same_c(cli):
    report = cli(
        "export", "model.tflite", "-o", "a", "--name", "kws", "--set", "rows=8", "--json"
    ).json
    assert report["files"] == ["a/kws.h", "a/kws.c"]
    assert f"KWS_MEMORY_BYTES {report['memory_bytes']}u" in Path("a/kws.h").read_text()
    cli("compile", "model.tflite", "-o", "model.sy", "--set", "rows=8")
    assert "stay in flash" in cli("export", "model.sy", "-o", "b/c", "--name", "kws").out
    for name in "kws.h", "kws.c":
        assert Path("a", name).read_bytes() == Path("b/c", name).read_bytes()


def test_a_plain_product_takes_both_operands(cli):
    assert cli("export", "5x6x7", "-o", ".", "--config", "icebreaker").status == 0
    header = Path("model.h").read_text()
    assert all(x in header for x in ("INPUT0_BYTES 35u", "INPUT1_BYTES 42u", "OUTPUT0_BYTES 120u"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.tflite -o out --name 2fast", "use a letter"),
        ("model.tflite -o out --name String", "another header"),
        ("model.tflite -o model.tflite", "folder"),
        ("model.tflite -o out --config icebreaker", "cannot run"),
        ("attention:1x4x4 -o out", "neither a model nor one product"),
        ("0x4x4 -o out", "neither a model nor one product"),
        ("900x900x900 -o out --config icebreaker", "main memory"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(cli, arguments, message):
    ended = cli("export", *arguments.split())
    assert (ended.status, message in " ".join(ended.err.split())) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["model.tflite"]
