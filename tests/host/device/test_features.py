import numpy as np
import pytest

import systolica as sy
from systolica.model.link import ModelLink
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.probes import config_from_probes, config_probes
from systolica_hw.spec.registers import Feature, features

WITHOUT = sy.Config(depthwise=False)


def graph(groups):
    x, y = sy.Tensor("x", (1, 6, 6, 8), 0.5), sy.Tensor("y", (1, 4, 4, 8), 8.0)
    weights = np.random.default_rng(0).integers(-9, 9, (8, 3, 3, 8 // groups))
    return sy.Graph([x], [sy.ops.Conv("conv", x, y, weights, 0.25)], [y])


def test_a_part_is_automatic_only_beside_a_vector_engine():
    assert features(sy.Config()) & Feature.DEPTHWISE
    assert sy.Config(vector_lanes=0, depthwise=True).has("depthwise")
    others = sy.Config(vector_lanes=0), sy.Config(cell_cols=2), sy.Config(dataflow="os"), WITHOUT
    for config in *others, PRESETS["icebreaker"], PRESETS["ulx3s"]:
        assert not features(config) & Feature.DEPTHWISE
    with pytest.raises(sy.ConfigError, match=r"depthwise = true .* cell_cols = 1"):
        sy.Config(cell_cols=2, depthwise=True)


@pytest.mark.parametrize(
    "config", [sy.Config(), WITHOUT, sy.Config(vector_lanes=0, depthwise=True)]
)
def test_probes_tell_of_a_part_and_the_id_does_not(config):
    assert config_from_probes(config_probes(config)) == config
    assert config.id == config.replace(depthwise=None).id


@pytest.mark.parametrize(
    ("built", "given", "slides"),
    [
        (sy.Config(), sy.Config(), True),
        (WITHOUT, sy.Config(), False),
        (sy.Config(), WITHOUT, False),
    ],
)
def test_the_runtime_compiles_for_what_a_device_has(built, given, slides):
    layer, x = graph(8), np.arange(288).reshape(1, 6, 6, 8).astype(np.int8)
    with sy.Device(given, ModelLink(built)) as dev:
        model = dev.load_model(layer)
        assert dev.config.has("depthwise") == slides == bool(model.executable.features)
        with sy.Device(WITHOUT, "model") as plain:
            np.testing.assert_array_equal(model(x), plain.load_model(layer)(x))


def test_a_product_keeps_whole_beats_only_on_a_device_that_can(int8):
    a, b = int8(17, 77), int8(77, 333)
    for built in True, False:
        link = ModelLink(sy.Config(whole_beats=built))
        with sy.Device(backend=link) as dev, dev.stream.recording() as program:
            np.testing.assert_array_equal(dev.matmul(a, b), a.astype(int) @ b)
        assert any(getattr(command, "whole_beats", False) for command in program) == built


def test_an_executable_needs_only_the_parts_that_it_uses():
    with sy.Device(sy.Config(), ModelLink(WITHOUT)) as dev:
        dev.load_model(sy.compile(graph(1)))
        with pytest.raises(sy.ConfigError, match="compile it again with depthwise = false"):
            dev.load_model(sy.compile(graph(8)))
    sy.compile(graph(8), WITHOUT).check(sy.Config())


def test_the_remedy_names_every_part_that_the_device_lacks():
    released = ModelLink(sy.Config(depthwise=False, whole_beats=False))
    remedy = "with depthwise = false, whole_beats = false"
    with sy.Device(sy.Config(), released) as dev, pytest.raises(sy.ConfigError, match=remedy):
        dev.load_model(sy.compile(graph(8)))
