"""Pictures in, and the names of classes out."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ..onnx_models import builder as onnx_models
from ..tflite_models.builder import Builder

COLOUR = 200, 30, 90
NAMES = ["red", "green, or verdant", "blue"]


def passing(shape, dtype="int8"):
    """A model whose output is its input."""
    b = Builder(dtype=dtype)
    Path("model.tflite").write_bytes(b.pack(b.reshape(b.input(*shape, scale=0.5, zero=3), *shape)))


def run(cli, *arguments):
    ended = cli("run", *arguments, "--backend", "model")
    assert ended.status == 0, ended.err
    return ended


@pytest.fixture(autouse=True)
def files(cli):
    Image.new("RGB", (50, 31), COLOUR).save("picture.png")
    b = Builder()
    x = b.input(1, 4, 4, 3, scale=1, zero=-128)
    Path("colours.tflite").write_bytes(
        b.pack(b.operator("MEAN", [x, b.integers([1, 2])], b.like(x)))
    )


@pytest.mark.parametrize(
    ("dtype", "options", "stored"),
    [
        ("uint8", [], COLOUR),
        ("int8", [], (72, -98, -38)),
        ("int8", ["--mean", "100", "--scale", "10"], (23, -11, 1)),
        ("int8", ["--mean", "[190, 20, 95]"], (23, 23, -7)),
    ],
)
@pytest.mark.parametrize(("shape", "axis"), [((1, 5, 7, 3), 3), ((1, 3, 5, 7), 1), ((5, 7, 3), 2)])
def test_a_picture_is_resized_and_normalised(cli, dtype, options, stored, shape, axis):
    passing(shape, dtype)
    out = run(cli, "model.tflite", "--input", "picture.png", "-o", "y.npy", *options).out
    assert "decoded and resized picture.png" in out
    assert (np.moveaxis(np.load("y.npy"), axis, -1) == stored).all()


def test_a_picture_is_the_same_however_it_was_saved(cli):
    passing((1, 2, 3, 1), "uint8")
    pixels = np.uint8([[0, 50, 100], [150, 200, 250]])
    upright, turned = Image.fromarray(pixels), Image.Exif()
    turned[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=turned)
    upright.convert("RGBA").save("alpha.PNG")
    upright.convert("P").save("palette.gif")
    Image.fromarray(pixels.astype(np.uint16) * 257).save("deep.png")
    for name in "turned.png", "alpha.PNG", "palette.gif", "deep.png":
        run(cli, "model.tflite", "--input", name, "-o", "y.npy")
        assert (np.load("y.npy")[0, ..., 0] == pixels).all(), name


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(NAMES),
        "\n".join(["background", *NAMES, ""]),
        "\n\n".join(["", *NAMES]),
        "\ufeff" + "\r\n".join([*NAMES, "", ""]),
        "\n".join(f"{number}  {name} " for number, name in enumerate(NAMES)),
        "\n".join(f"{number}\t{name}" for number, name in enumerate(["???", *NAMES], 1)),
    ],
)
def test_labels_name_the_best_classes(cli, text):
    Path("labels.txt").write_bytes(text.encode())
    arguments = "colours.tflite", "--input", "picture.png", "--labels", "labels.txt"
    (top,) = run(cli, *arguments, "--json").json["top"]
    assert [tuple(each.values()) for each in top] == [
        (0, "red", 200),
        (2, "blue", 90),
        (1, NAMES[1], 30),
    ]
    assert "red (class 0, score 200)" in run(cli, *arguments).out


def test_an_empty_line_may_be_a_class_without_a_name(cli):
    Path("labels.txt").write_text("red\n\nblue\n")
    arguments = "colours.tflite", "--input", "picture.png", "--labels", "labels.txt", "--json"
    assert [each["label"] for each in run(cli, *arguments).json["top"][0]] == ["red", "blue", ""]


def test_a_float_model_is_calibrated_run_and_compared_in_one_command(cli):
    b = onnx_models.Builder()
    b.save(Path("float.onnx"), onnx_models.classifier(b, "batch"))
    np.save("x.npy", x := np.random.default_rng(0).standard_normal((3, 3, 12, 12), np.float32))
    arguments = "float.onnx", "--calibrate", "x.npy", "--input", "x.npy"
    report = run(cli, *arguments, "-o", "y.npy", "--json").json
    (real,) = onnx_models.runtime("float.onnx", x)
    error = np.linalg.norm(np.load("y.npy") - real) / np.linalg.norm(real)
    assert report["layers"][-1]["rms_error"] == pytest.approx(error, rel=1e-3)
    assert 0 < error < 0.05
    out = run(cli, *arguments).out
    assert "relative to the float model" in out and "quantised x0, dequantised" in out
    assert 0 < cli("compile", *arguments, "-o", "model.sy", "--json").json["rms_error"] < 0.05
    assert "quantised x0" in run(cli, "model.sy", "--input", "x.npy", "-o", "z.npy").out
    assert (np.load("z.npy") == np.load("y.npy")).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("colours.tflite --input text.png", "text.png is not an image"),
        ("colours.tflite --input cut.png", "cannot read cut.png"),
        ("colours.tflite --input picture.png --mean 1,2", "one for each of 3 channels"),
        ("colours.tflite --input picture.png --mean grey", "--mean grey is not allowed"),
        ("colours.tflite --input picture.png --scale 0", "scale cannot be 0"),
        ("colours.tflite --mean 3", "are for images"),
        ("colours.tflite --calibrate .", "quantised already"),
        ("colours.tflite --labels text.png", "has 1 labels, and no output has as many"),
        ("colours.tflite --labels picture.png", "not UTF-8"),
        ("colours.tflite --labels text.png --csv text.png", "it is an input"),
        ("model.tflite --input picture.png", "has no 1 or 3 channels"),
        ("8x8x8 --labels text.png", "is for a model"),
        ("8x8x8 --outputs y", "is for one model"),
    ],
)
def test_bad_input_is_refused(cli, arguments, message):
    passing((1, 784))
    Path("text.png").write_text("no picture")
    Path("cut.png").write_bytes(Path("picture.png").read_bytes()[:60])
    ended = cli("run", *arguments.split(), "--backend", "model")
    assert (ended.status, ended.out) == (2, "")
    assert message in " ".join(ended.err.split())
