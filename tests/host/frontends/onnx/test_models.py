"""Whole ONNX models: quantised, float, and damaged."""

import sys

import numpy as np
import onnx
import pytest
from PIL import Image

import systolica as sy
from systolica.frontends import model_file
from systolica_hw.spec.errors import MissingExtraError

from ...onnx_models.builder import Builder, classifier, quantise, runtime

SAMPLES = np.random.default_rng(1).standard_normal((16, 3, 12, 12), np.float32)


@pytest.fixture
def real(tmp_path):
    b = Builder()
    return b.save(tmp_path / "float.onnx", classifier(b, "batch"))


def cosine(a, b):
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


def transposes(model):
    """Those that move anything."""
    return [x for x in model.last_layers if isinstance(x.node, sy.ops.Transpose) and x.commands]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_qdq_model_follows_onnx_runtime_and_transposes_only_its_input(real, dev, dtype):
    b = Builder()
    x = b.node("Relu", b.conv(b.input(2, 3, 12, 12), 3, 8))
    x = b.node("Add", x, b.conv(x, 8, 8, group=2))
    x = b.node("Concat", b.node("Sigmoid", x), b.conv(x, 8, 4, 1), axis=1)
    x = b.node("Flatten", b.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    b.save(real, b.node("Gemm", x, b.weights(10, 432), b.bias(10), transB=1))
    for form in "QDQ", "QOperator":
        path = quantise(real, form, dtype, ([x] for x in SAMPLES.reshape(8, 2, 3, 12, 12)))
        model = dev.load_model(path)
        assert cosine(model(SAMPLES[:2]), *runtime(path, SAMPLES[:2])) > 0.999
        assert len(transposes(model)) == 1


def test_images_at_both_edges_take_a_transpose_each(tmp_path, dev):
    b = Builder(dtype="int8")
    x = b.rounded(b.conv(b.node("Pad", b.input(1, 3, 6, 6), [0, 0, 1, 1, 0, 0, 1, 1]), 3, 8))
    x = b.rounded(b.conv(b.node("Resize", x, "", [1.0, 1, 2, 2]), 8, 8))
    y = b.rounded(b.node("Softmax", x, axis=1), 0.004)
    model = dev.load_model(b.save(tmp_path / "model.onnx", y))
    model(SAMPLES[:1, :, :6, :6])
    assert len(transposes(model)) == 2


def test_a_calibrated_model_is_near_the_float_one_on_the_rtl(real, tmp_path):
    sy.compile(real, calibrate=SAMPLES, shapes=[(4, 3, 12, 12)]).save(tmp_path / "model.sy")
    with sy.Device() as dev:
        model = dev.load_model(tmp_path / "model.sy")
        result = model(SAMPLES[:4])
    assert result.dtype == np.float32
    assert cosine(result, *runtime(real, SAMPLES[:4])) > 0.999
    assert [layer.kind for layer in model.executable.layers].count("Conv") == 6


def test_samples_give_the_same_model_however_they_come(real, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 12, 12, 3), np.uint8)
    (folder := tmp_path / "pictures" / "cats").mkdir(parents=True)
    for number, each in enumerate(pixels):
        Image.fromarray(each).save(folder / f"{number}.PNG")
    for stray in "._0.png", "notes.txt":
        (folder / stray).write_text("no picture")
    samples = (pixels.transpose(0, 3, 1, 2) - 100.0) / 50
    np.save(tmp_path / "stack.npy", samples[:, None])
    np.savez(tmp_path / "named.npz", x0=samples)
    wanted = sy.compile(real, calibrate=samples).segments[0].data
    for name in "stack.npy", "named.npz":
        assert sy.compile(real, calibrate=tmp_path / name).segments[0].data == wanted
    assert sy.compile(real, calibrate=folder.parent, mean=100, scale=50).segments[0].data == wanted


def test_a_float_model_is_cut_before_it_is_calibrated(tmp_path, dev):
    b = Builder(opset=11)
    features = b.node("Relu", b.conv(b.input(2, 3, 12, 12), 3, 4))
    path = b.save(tmp_path / "model.onnx", b.node("NonZero", features))
    result = dev.load_model(sy.read_model(path, calibrate=SAMPLES[:5], outputs=features))(
        SAMPLES[:2]
    )
    assert cosine(result, *runtime(b.save(path, features), SAMPLES[:2])) > 0.999


def then(b, x, *steps):
    for kind, *rest in steps:
        options = rest.pop() if rest and isinstance(rest[-1], dict) else {}
        x = b.node(kind, x, *rest, **options)
    return x


POOL = {"kernel_shape": [2, 2]}


@pytest.mark.parametrize(
    "make",
    [
        lambda b, x: [y := b.conv(x, 3, 4), b.node("Relu", y)],
        lambda b, x: [b.conv(b.node("Tanh", x), 3, 4)],
        lambda b, x: [b.node("AveragePool", x, **POOL)],
        lambda b, x: [then(b, b.conv(x, 3, 4), ["Clip", 0.5, 1.0])],
        lambda b, x: [then(b, b.conv(x, 3, 4), ["LeakyRelu"], ["AveragePool", POOL])],
        lambda b, x: [then(b, b.conv(x, 3, 4), ["Tanh"], ["Flatten"])],
        lambda b, x: [b.node("Mul", x, b.node("Div", 1.0, then(b, x, ["Exp"], ["Add", 1.0])))],
        lambda b, x: [b.node("Dropout", b.conv(x, 3, 4), outputs=2)[0]],
    ],
)
def test_calibration_keeps_each_output_near_the_float_one(make, tmp_path, dev):
    b = Builder()
    path = b.save(tmp_path / "model.onnx", *make(b, b.input(1, 3, 12, 12)))
    results = dev.load_model(sy.read_model(path, calibrate=SAMPLES))(SAMPLES[:1])
    results = [results] if isinstance(results, np.ndarray) else results
    for result, real in zip(results, runtime(path, SAMPLES[:1]), strict=True):
        assert model_file.relative_error([result], [real]) < 0.06


def test_a_float_model_of_bytes_is_calibrated(tmp_path, dev):
    b, pixels = Builder(), np.random.default_rng(0).integers(0, 256, (8, 20), np.uint8)
    x = b.node("Cast", b.raw_input(1, 20, dtype=np.uint8), to=onnx.TensorProto.FLOAT)
    path = b.save(tmp_path / "model.onnx", b.node("MatMul", x, b.weights(20, 9, axis=1)))
    result = dev.load_model(sy.read_model(path, calibrate=pixels))(pixels[:1])
    assert cosine(result, *runtime(path, pixels[:1])) > 0.999


def test_a_float_slope_is_quantised(tmp_path, dev):
    b = Builder(dtype="int8")
    slopes = np.linspace(-0.3, 0.6, 4).reshape(4, 1, 1)
    path = b.save(tmp_path / "model.onnx", b.rounded(b.node("PRelu", quantised_conv(b), slopes)))
    x = SAMPLES[:1, :, :6, :6]
    assert cosine(dev.load_model(path)(x), *runtime(path, x)) > 0.999


def test_a_calibrated_model_is_refused_in_the_terms_of_its_file(tmp_path):
    b = Builder()
    x = b.input(1, 3, 12, 12)
    features = b.node("Relu", b.batch_norm(b.conv(x, 3, 3), 3))
    path = b.save(tmp_path / "model.onnx", b.node("Add", x, b.node("Hardmax", features)))
    found = sy.inspect(path, calibrate=SAMPLES)
    assert [(each.number, each.kind) for each in found.operators if each.reason] == [(4, "Hardmax")]
    assert len(found.operators) == 5
    assert found.outputs == [features]
    assert sy.inspect(path, calibrate=SAMPLES, outputs=found.outputs).supported


def test_an_infinite_constant_is_named(tmp_path):
    b = Builder()
    mask = b.constant(np.triu(np.full((12, 12), -np.inf)))
    path = b.save(
        tmp_path / "model.onnx", b.node("Softmax", b.node("Add", b.input(1, 3, 12, 12), mask))
    )
    with pytest.raises(sy.InputError, match=f"tensor '{mask}' holds NaN or an infinity"):
        sy.compile(path, calibrate=SAMPLES)


@pytest.mark.parametrize(
    ("calibrate", "message"),
    [
        (None, r"\(Conv\): its input is not quantised(.|\n)*add --calibrate SAMPLES"),
        (SAMPLES[0], r"have shape \(3, 12, 12\), not \(N, 3, 12, 12\)"),
        (SAMPLES[:0], "have shape"),
        (SAMPLES * np.nan, "NaN"),
        ({"a": SAMPLES, "b": SAMPLES}, "by name: x0"),
        ("absent.npy", "No such file"),
        ("float.onnx", "a whole .npy or .npz file"),
        (".", "holds no images"),
    ],
)
def test_bad_samples_are_refused(real, calibrate, message, monkeypatch):
    monkeypatch.chdir(real.parent)
    with pytest.raises(sy.InputError, match=message):
        sy.compile(real, calibrate=calibrate)


def test_a_damaged_file_of_samples_is_refused(real, tmp_path):
    np.savez_compressed(archive := tmp_path / "samples.npz", SAMPLES)
    np.save(array := tmp_path / "samples.npy", SAMPLES)
    # The first block of compressed data gets a reserved type, and the header loses its brace.
    for path, place in (archive, 59), (array, array.read_bytes().index(b"}")):
        data = path.read_bytes()
        path.write_bytes(data[:place] + b"\x2f" + data[place + 1 :])
        with pytest.raises(sy.InputError, match=r"a whole \.npy or \.npz file"):
            sy.compile(real, calibrate=path)


def quantised_conv(b, *shape):
    return b.rounded(b.conv(b.input(*shape or (1, 3, 6, 6)), 3, 4))


def test_an_inputs_scale_may_come_from_a_node(tmp_path, dev):
    b, x = Builder(), np.arange(-2, 2, dtype=np.int8)
    scale = b.node("Constant", value_float=0.5)
    y = b.node("DequantizeLinear", b.raw_input(4, dtype=np.int8), scale, np.int8(-3))
    with dev.load_model(b.save(tmp_path / "model.onnx", y)) as model:
        assert model(x).tolist() == [0.5, 1, 1.5, 2]


def test_external_data_is_read_and_named_if_it_is_missing(tmp_path):
    b, path = Builder(dtype="int8"), tmp_path / "model.onnx"
    y = quantised_conv(b)
    wanted = sy.read_model(b.save(path, y)).nodes[2].weights
    onnx.save(b.model(y), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    np.testing.assert_array_equal(sy.read_model(path).nodes[2].weights, wanted)
    (tmp_path / "w.bin").write_bytes(b"short")
    with pytest.raises(sy.InputError, match=r"external data|damaged"):
        sy.read_model(path)
    (tmp_path / "w.bin").unlink()
    with pytest.raises(
        sy.InputError, match=r"its weights are in 'w\.bin': put that file beside it"
    ):
        sy.read_model(path)


def test_open_sizes_other_than_the_batch_need_a_shape(tmp_path):
    b = Builder(dtype="int8")
    path = b.save(tmp_path / "model.onnx", quantised_conv(b, "n", 3, "h", "w"))
    with pytest.raises(sy.InputError, match=r"open sizes, \(\?, 3, \?, \?\): give an --input"):
        sy.read_model(path)
    assert sy.read_model(path, shapes=[(2, 3, 5, 9)]).outputs[0].shape == (2, 4, 5, 9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda b: b.node("Sigmoid", quantised_conv(b)), r"\(Sigmoid\).*never quantised"),
        (lambda b: b.node("Hardmax", quantised_conv(b)), r"\(Hardmax\): it is not supported"),
        (lambda b: b.node("Div", quantised_conv(b), quantised_conv(b)), "must be a constant"),
        (lambda b: b.conv(b.node("Tanh", b.input(1, 3, 6, 6)), 3, 4), "input is not quantised"),
        (lambda b: b.node("Conv", b.input(1, 1, 3, 3), np.ones((1, 1, 1, 1))), "weights is not"),
        (lambda b: b.node("Conv", b.input(1, 1, 3, 3, 3), b.weights(1, 1, 1, 1, 1)), "spatial"),
        (
            lambda b: b.node("Reshape", b.input(4), b.raw_input(1, dtype=np.int64)),
            "shape must be a",
        ),
        (
            lambda b: b.node("Resize", b.input(1, 1, 2, 2), "", [1.0, 1, 2, 2], mode="cubic"),
            "cubic",
        ),
        (
            lambda b: b.node("Resize", b.input(1, 1, 2, 2), "", [1.0, 1, 2, 2], nearest_mode="up"),
            "nearest_mode = 'up' is not supported",
        ),
        (
            lambda b: b.node("MaxPool", b.input(1, 1, 4, 4), kernel_shape=[3, 3], auto_pad="SAME"),
            "auto_pad = 'SAME' is not supported",
        ),
        (lambda b: b.node("Add", b.raw_input(4, dtype=np.int8), b.node("QLinearAdd")), "QLinear"),
        (lambda b: b.node("DynamicQuantizeLinear", b.input(4), outputs=3)[0], "with --calibrate"),
        (lambda b: b.node("QuantizeLinear", b.input(4), 0.1, np.int16(0)), "int16, and must be"),
        (lambda b: b.node("Relu", b.raw_input(4, dtype=np.float16)), "float16"),
    ],
)
def test_what_cannot_run_is_named(make, message, tmp_path):
    b = Builder(dtype="int8")
    with pytest.raises(sy.InputError, match=message):
        sy.compile(b.save(tmp_path / "model.onnx", make(b)))


@pytest.mark.parametrize("trials", [150, pytest.param(4000, marks=pytest.mark.slow)])
def test_a_damaged_file_is_refused_or_reads(tmp_path, trials):
    b, path, random = Builder(dtype="uint8"), tmp_path / "model.onnx", np.random.default_rng(0)
    x = b.node("MaxPool", quantised_conv(b), kernel_shape=[2, 2])
    y = b.rounded(b.node("Reshape", b.node("Concat", x, x, axis=1), [2, -1]))
    whole, refused = b.model(y).SerializeToString(), 0
    for trial in range(trials):
        data = np.frombuffer(
            whole[: random.integers(len(whole))] if trial % 5 == 0 else whole, np.uint8
        ).copy()
        if trial % 5:
            data[random.integers(len(data))] = random.choice([0, 1, 2, 7, 127, 128, 255])
        path.write_bytes(data.tobytes())
        try:
            sy.read_model(path)
        except sy.InputError:
            refused += 1
    assert trials / 2 < refused < trials


def test_the_extra_is_named_if_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(MissingExtraError, match=r"\[onnx\]"):
        sy.read_model("model.onnx")


@pytest.mark.filterwarnings("error")
def test_a_negative_variance_is_refused_without_a_warning(tmp_path):
    b = Builder(dtype="int8")
    ones = np.ones(3)
    x = b.node("BatchNormalization", b.input(1, 3, 4, 4), ones, ones, ones, -ones)
    with pytest.raises(sy.InputError, match="BatchNormalization"):
        model_file.ModelFile(b.save(tmp_path / "damaged.onnx", b.rounded(x))).graph()
