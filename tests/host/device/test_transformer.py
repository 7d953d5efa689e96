import numpy as np
import pytest

import systolica as sy
from systolica.device import transformer
from systolica.frontends.transformers.inference import Evaluation

from ..hf_models.builder import BERT, LLAMA, tiny

IDS = np.random.default_rng(1).integers(LLAMA["vocab_size"], size=150)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("llama"), num_hidden_layers=1)


def reference(model):
    return Evaluation(model._model, model._target, model._context)


def error(result, real):
    return np.linalg.norm(result - real) / np.linalg.norm(real)


@pytest.mark.slow
def test_logits_are_the_references_and_near_float64(dev, llama):
    model = dev.load_model(llama.name)
    logits = model(IDS[:65])
    assert (logits.dtype, logits.shape) == (np.float32, (65, LLAMA["vocab_size"]))
    assert np.array_equal(logits, reference(model)(IDS[:65]))
    assert error(logits, llama.floats(IDS[:65])) < 0.04
    # Neither the padding of the last chunk nor masked keys are useful.
    weights = sum(x.size for name, x in llama.weights.items() if "proj" in name or "head" in name)
    assert dev.last_run.macs == 65 * weights + 65 * 66 // 2 * 2 * 48


def test_each_token_is_the_likeliest_and_costs_no_compilation(dev, llama, monkeypatch):
    model = dev.load_model(llama.name)
    model.prepare(5)
    with monkeypatch.context() as patched:
        patched.delattr(transformer, "compile_graph")
        new = model.generate(IDS[:5], 4)
        assert [len(model.last_steps), dev.last_run.macs] == [
            4,
            sum(x.macs for x in model.last_steps),
        ]
        assert model.generate(IDS[:3], 0) == []
        with pytest.raises(sy.InputError, match="give a list of token ids"):
            model.generate(IDS[:3], 1, stop=2)
        assert model.generate(IDS[:5], 4, stop=[new[1]]) == new[: new.index(new[1]) + 1]
    assert model([*IDS[:5], *new[:3]])[4:].argmax(1).tolist() == new


def test_an_encoder_does_not_see_its_padding(dev, tmp_path):
    bert = tiny(tmp_path, BERT, max_position_embeddings=21)
    model = dev.load_model(bert.name)
    for count in 17, 1:
        hidden = model(IDS[:count])
        assert np.array_equal(hidden, reference(model)(IDS[:count]))
        assert error(hidden, bert.floats(IDS[:count])) < (0.015 if count > 1 else 0.04)
    with pytest.raises(sy.InputError, match="an encoder generates no tokens"):
        model.generate(IDS[:2], 1)
    with pytest.raises(sy.InputError, match="22 tokens are past the model's limit of 21"):
        model(IDS[:22])


def test_bad_input_is_refused_and_leaves_the_model_usable(dev, llama):
    free, model = dev.available(), dev.load_model(llama.name, context=6)
    expected, steps = model.generate([1], 6), model.stream([2], 2)
    for call, message in {
        lambda: model([]): "it must list one id or more",
        lambda: model([[1, 2]]): r"has shape \(1, 2\)",
        lambda: model([1.5]): "must hold integers",
        lambda: model([69]): "69",
        lambda: model([-1]): "-1",
        lambda: model.generate([1], -1): "count = -1 is not allowed",
        lambda: model.generate([1], 7): "7 tokens are past the context of 6: load it with a larger",
        lambda: (model([1]), next(steps)): "has started on another sequence",
        lambda: dev.load_model(llama.name, context=161): "past the model's limit of 160",
        lambda: dev.load_model(llama.name, tune=True): "cannot be tuned",
        lambda: sy.compile(llama.name): "is several programs",
    }.items():
        with pytest.raises(sy.InputError, match=message):
            call()
    assert model.generate([1], 6) == expected
    model.free()
    assert dev.available() == free
    with pytest.raises(sy.InputError, match="the model has been freed"):
        model([1])


@pytest.mark.slow
def test_a_context_shrinks_to_the_memory_unless_it_was_asked_for(tmp_path):
    long = tiny(tmp_path, num_hidden_layers=1, max_position_embeddings=100_000)
    with sy.Device(backend="model", memory=sy.MemoryModel(size=1 << 20)) as dev:
        with pytest.raises(sy.CapacityError, match="with a context of 8,000 tokens it needs"):
            dev.load_model(long.name, context=8000)
        assert 256 <= dev.load_model(long.name).context < 8000


def test_a_missing_part_is_named_and_leaves_no_memory_taken(llama):
    with sy.Device(sy.Config(transposer=False), "model") as dev:
        free = dev.available()
        with pytest.raises(sy.InputError, match="it needs transposer = true"):
            dev.load_model(llama.name)
        assert dev.available() == free


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"cores": 3},
        {"dataflow": "os", "rows": 8, "cols": 32},
        {"rows": 3, "cols": 5, "vector_lanes": 2, "scratchpad_kib": 16, "accumulator_kib": 2},
        {"scratchpad_banks": 1, "accumulator_banks": 1, "dma_dims": 2, "windows": False},
        {"rows": 64, "cols": 64, "bus_bits": 512, "queue_depth": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("base", [LLAMA, BERT], ids=["llama", "bert"])
def test_any_design_gives_the_references_results(tmp_path, keys, base):
    tested = tiny(tmp_path, base, num_hidden_layers=1)
    with sy.Device(sy.Config(**keys), "model") as dev:
        model = dev.load_model(tested.name)
        result = model(IDS[:75])
        assert np.array_equal(result, reference(model)(IDS[:75]))
        assert error(result, tested.floats(IDS[:75])) < 0.04
        if base is LLAMA:
            assert model.generate(IDS[:7], 3) == reference(model).generate(IDS[:7], 3)


@pytest.mark.slow
def test_the_rtl_goes_through_several_blocks_of_its_cache_on_a_stalling_bus(tmp_path):
    long, ids = tiny(tmp_path, num_hidden_layers=1, max_position_embeddings=2048), np.tile(IDS, 8)
    with sy.Device(memory=sy.MemoryModel(stall=0.3)) as dev:
        model = dev.load_model(long.name)
        expected = reference(model)
        assert model.generate(ids[:1100], 2) == expected.generate(ids[:1100], 2)
        assert np.array_equal(model._logits, expected._logits)
    assert error(expected(ids[:1100]), long.floats(ids[:1100])) < 0.05
