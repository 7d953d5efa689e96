import json
import pickle
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import ml_dtypes
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save_file

import systolica as sy
from systolica.compiler.target import Target
from systolica.frontends.transformers.architecture import Architecture
from systolica.frontends.transformers.context import Context
from systolica.frontends.transformers.graphs import Graphs
from systolica.frontends.transformers.inference import Evaluation
from systolica.frontends.transformers.pretrained import Pretrained

from ...hf_models.builder import BERT, LLAMA, TOKENIZER, tiny

IDS = np.random.default_rng(1).integers(LLAMA["vocab_size"], size=40)
ONE = {"num_hidden_layers": 1, "max_position_embeddings": 48}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 64,
}


def evaluated(model, **options):
    source, config = Pretrained(model.name, **options), sy.Config()
    return Evaluation(source.quantised, Target(config), Context.of(source.architecture, config))(
        IDS
    )


def error(model, **options):
    real = model.floats(IDS)
    return np.linalg.norm(evaluated(model, **options) - real) / np.linalg.norm(real)


@pytest.mark.parametrize(
    "changes",
    [
        {"tie_word_embeddings": True, "rope_scaling": LLAMA3, "head_dim": 20},
        {"attention_bias": True, "mlp_bias": True, "rope_scaling": {"type": "linear", "factor": 4}},
        {"model_type": "qwen2", "num_key_value_heads": 1, "rope_theta": 1e6},
        {"model_type": "mistral", "num_key_value_heads": 4, "hidden_act": "gelu_new"},
    ],
    ids=str,
)
def test_the_llama_family_is_near_float64(tmp_path, changes):
    assert error(tiny(tmp_path, **ONE | changes)) < 0.04


@pytest.mark.parametrize(
    "changes", [{"hidden_act": "relu"}, {"model_type": "roberta", "pad_token_id": 1}], ids=str
)
def test_the_bert_family_is_near_float64(tmp_path, changes):
    assert error(tiny(tmp_path, BERT, **ONE | changes)) < 0.01


def test_an_encoder_takes_a_few_tokens_in_two_digits(tmp_path):
    source, config = Pretrained(tiny(tmp_path, BERT, **ONE).name), sy.Config()
    graphs = Graphs(source.quantised, Target(config), 48)
    for tokens, digits in (8, 2), (16, 1):
        products = [x for x in graphs.body(tokens).nodes if isinstance(x, sy.ops.Projection)]
        assert [node.x.shape[1] for node in products] == [digits] * 4


def test_a_massive_channel_of_the_stream_drowns_no_other(tmp_path):
    model = tiny(tmp_path, **ONE)
    model.weights["model.embed_tokens.weight"][IDS[0], 7] = 3000
    model.weights["model.layers.0.input_layernorm.weight"][11] = 40
    model.weights["model.layers.0.self_attn.k_proj.weight"][:, 11] /= 40
    model.weights["model.layers.0.mlp.up_proj.weight"][5] = 0
    assert error(model.save()) < 0.1


def test_shards_of_bfloat16_and_older_names_give_the_same(tmp_path):
    model = tiny(tmp_path, BERT, **ONE)
    halved = {name: x.astype(ml_dtypes.bfloat16) for name, x in model.weights.items()}
    model.weights.update({name: x.astype(np.float32) for name, x in halved.items()})
    expected, places = evaluated(model.save()), {}
    (tmp_path / "model.safetensors").unlink()
    for number, (name, values) in enumerate(halved.items()):
        name = "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        places[name] = f"model-{number}.safetensors"
        save_file({name: values}, tmp_path / places[name])
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (tmp_path / "config.json").write_text(json.dumps(model.config), "utf-8-sig")
    assert np.array_equal(evaluated(model), expected)


def test_distilberts_names_give_the_same(tmp_path):
    model = tiny(tmp_path, BERT, **ONE)
    types = model.weights["embeddings.token_type_embeddings.weight"]
    types[:] = 0
    expected, weights = evaluated(model.save()), {}
    names = {
        "encoder": "distilbert.transformer",
        **{f"self.{name}": f"{name[0]}_lin" for name in ("query", "key", "value")},
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
    }
    for name, values in model.weights.items():
        for old, new in names.items():
            name = name.replace(old, new)
        weights |= {} if values is types else {name: values}
    config = {"model_type": "distilbert", "dim": 48, "hidden_dim": 72, "n_layers": 1, "n_heads": 4}
    config |= {key: model.config[key] for key in ("vocab_size", "max_position_embeddings")}
    assert np.array_equal(
        evaluated(model._replace(config=config, weights=weights).save()), expected
    )


def test_a_users_text_calibrates(tmp_path):
    model, text = tiny(tmp_path, **ONE), tmp_path / "text.txt"
    text.write_text("Some words of my own.\r\n" * 3, "utf-8-sig")
    assert error(model) != error(model, calibrate=text) < 0.05
    text.write_text("Wide characters", "utf-16")
    with pytest.raises(sy.InputError, match="is not UTF-8 text"):
        error(model, calibrate=text)


def test_a_tokenizer_neither_pads_nor_truncates(tmp_path):
    model = tiny(tmp_path, **ONE)
    cut = {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    (tmp_path / "tokenizer.json").write_text(json.dumps(TOKENIZER | {"truncation": cut}))
    tokenizer = Pretrained(model.name).tokenizer
    assert (tokenizer.encode("abc"), tokenizer.decode([1, 2, 3])) == ([1, 2, 3], "abc")


def test_newer_and_other_spellings_of_a_configuration_are_read():
    rope = {"rope_parameters": LLAMA3 | {"rope_theta": 5e5}}
    old = {"rope_scaling": LLAMA3, "rope_theta": 5e5}
    assert Architecture.of(LLAMA | rope) == Architecture.of(LLAMA | old)
    assert Architecture.of(LLAMA | {"model_type": "mistral", "sliding_window": 9}).positions == 9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "its architecture is 'gpt2'"),
        ({"model_type": ["llama"]}, r"its architecture is \['llama'\]"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "predicts no tokens"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "rotary scaling is 'yarn'"),
        ({"quantization_config": {"bits": 4}}, "quantised already"),
        ({"hidden_act": "mish"}, "its activation is 'mish'"),
        ({"hidden_size": "wide"}, "config.json: hidden_size: Input should be a valid integer"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers: Input should be less than"),
        ({"num_key_value_heads": 3}, "does not add up"),
        ({"num_hidden_layers": 2}, "its weights lack layers.1.input_layernorm.weight"),
        ({"intermediate_size": 80}, r"has shape \(72, 48\), and config.json asks for \(80, 48\)"),
        ({"hidden_size": 32768, "intermediate_size": 32768}, "bytes of main memory, of which"),
    ],
    ids=str,
)
def test_another_model_is_refused_with_the_cause(dev, tmp_path, changes, message):
    model = tiny(tmp_path, **ONE)
    model.config.update(changes)
    with pytest.raises(sy.InputError, match=message):
        dev.load_model(model.save().name)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("config.json", None, "it has no config.json"),
        ("config.json", b"{", "config.json is not JSON"),
        pytest.param("config.json", b"1" * 5000, "config.json is not JSON", id="5000 digits"),
        ("config.json", b"[]", "must hold a JSON object"),
        ("tokenizer.json", None, "it has no tokenizer"),
        ("tokenizer.json", b"{}", "tokenizer.json is no tokenizer"),
        ("model.safetensors", None, "it has no model.safetensors"),
        ("model.safetensors", b"version https://git-lfs", "is damaged or cut short"),
    ],
)
def test_a_missing_or_damaged_file_is_named(dev, tmp_path, name, contents, message):
    model, free = tiny(tmp_path, **ONE), dev.available()
    (tmp_path / name).write_bytes(contents) if contents else (tmp_path / name).unlink()
    with pytest.raises(sy.InputError, match=message):
        dev.load_model(model.name)
    assert dev.available() == free


def test_token_types_of_another_width_are_refused(tmp_path):
    model = tiny(tmp_path, BERT, **ONE)
    name = next(key for key in model.weights if "token_type" in key)
    model.weights[name] = np.ones((2, 3), np.float32)
    with pytest.raises(sy.InputError, match=r"token_type_embeddings.weight has shape \(2, 3\)"):
        evaluated(model.save())


def test_nothing_in_a_folder_is_executed_or_leads_out_of_it(dev, tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    model = tiny(tmp_path / "model", **ONE, auto_map={"AutoModel": "modeling.Model"})
    (model.folder / "modeling.py").write_text(f"open({str(tmp_path / 'touched')!r}, 'w')")
    (model.folder / "pytorch_model.bin").write_bytes(pickle.dumps(Toucher()))
    (model.folder / "model.safetensors").rename(tmp_path / "outside.safetensors")
    with pytest.raises(sy.InputError, match=r"pytorch_model\.bin can run code"):
        dev.load_model(model.name)
    index = {"weight_map": dict.fromkeys(model.weights, "../outside.safetensors")}
    (model.folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(sy.InputError, match="which is not in its folder"):
        dev.load_model(model.name)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf:", "give a model's name"),
        ("hf:~no-such-user/model", "there is no such folder"),
        pytest.param("hf:/" + "a" * 300, "there is no such folder", id="too long"),
        ("hf:./nowhere", "there is no such folder"),
        ("hf:someone/something", "is not in the cache, and the Hugging Face Hub did not give it"),
    ],
)
def test_a_name_that_leads_nowhere_is_refused(dev, tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(sy.InputError, match=message):
        dev.load_model(name)


@pytest.fixture
def hub_at(tmp_path, monkeypatch):
    """Puts the Hub on a port of this computer, with an empty cache and no pauses between tries."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(time, "sleep", lambda seconds: None)

    def move(port):
        template = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    return move


def test_an_unreachable_hub_is_named_as_the_cause(dev, hub_at):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub_at(deaf.getsockname()[1])
        with pytest.raises(sy.InputError, match=r"Connection refused\): check the network"):
            dev.load_model("hf:someone/something")


def test_a_mirrors_plain_404_is_a_missing_file(dev, hub_at):
    class Empty(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Empty) as mirror:
        hub_at(mirror.server_port)
        threading.Thread(target=mirror.handle_request, daemon=True).start()
        with pytest.raises(sy.InputError, match=r"it has no config\.json"):
            dev.load_model("hf:someone/something")
