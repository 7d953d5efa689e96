import json
from pathlib import Path

import numpy as np
import pytest

from systolica.cli.transformer import TextPrinter
from systolica.frontends.transformers.inference import Evaluation

from ..hf_models.builder import BERT, CHARACTERS, LLAMA, tiny

MODEL = "--backend", "model"


@pytest.fixture
def llama(tmp_path):
    return tiny(tmp_path / "llama", num_hidden_layers=1)


@pytest.fixture
def described(tmp_path):
    """A folder with nothing but a `config.json`."""
    (tmp_path / "config.json").write_text(json.dumps(LLAMA))
    return "hf:."


def test_the_rtl_continues_a_prompt_in_the_cycles_that_were_predicted(cli, llama):
    tiny(llama.folder, num_hidden_layers=2)
    words = "hf:llama", "--prompt", "Hello", "--tokens", 3, "--json"
    run, predicted = cli("run", *words).json, cli("estimate", *words).json
    assert run["correct"]
    assert run["text"] == "".join(CHARACTERS[n] for n in run["token_ids"])
    assert run["cycles_per_token"] == round(np.mean(run["token_cycles"]))
    assert run["cycles"] == run["prefill_cycles"] + sum(run["token_cycles"])
    for key in "prefill_cycles", "cycles_per_token", "bytes_read":
        assert predicted[key] == pytest.approx(run[key], rel=0.08)
    for key in "macs", "commands", "prompt_tokens":
        assert predicted[key] == pytest.approx(run[key], rel=0.001)


@pytest.mark.slow
def test_the_text_comes_first_and_stops_at_the_models_end(cli, llama):
    words = "run", "hf:llama", "--prompt", "A", *MODEL
    first, second = cli(*words, "--tokens", 2, "--json").json["token_ids"]
    llama.config["eos_token_id"] = [second]
    llama.save()
    out = cli(*words, "--tokens", 50).out
    assert out.startswith(f"A{CHARACTERS[first]}{CHARACTERS[second] * (first != second)}\n\n")
    assert "correct: every element equals NumPy's" in out
    cli(*words, "-o", "y.npz")
    assert list(np.load("y.npz")) == ["token_ids"]


def test_a_wrong_logit_is_found(cli, llama, monkeypatch):
    predict = Evaluation._predict

    def wrong(*arguments):
        logits, best = predict(*arguments)
        return logits ^ 1, best

    monkeypatch.setattr(Evaluation, "_predict", wrong)
    assert cli("run", "hf:llama", "--prompt", "A", *MODEL, "--json").status == 1


def test_text_is_inert_and_a_character_waits_for_its_last_bytes(capsys):
    class Layer:
        prompt_ids = (ord("a"),)
        source = tokenizer = property(lambda self: self)

        def decode(self, ids):
            return bytes(ids).decode(errors="replace")

    printer, data = TextPrinter(Layer()), "\x1b[2Jé".encode()
    for count in range(1, len(data) + 1):
        printer(data[:count])
    assert capsys.readouterr().out == "a[2Jé"


def test_an_encoder_gives_an_embedding(cli, tmp_path):
    bert = tiny(tmp_path / "bert", BERT, num_hidden_layers=1)
    run = cli("run", "hf:bert", "--prompt", "abc", *MODEL, "-o", "y.npz", "--json").json
    saved = np.load("y.npz")
    assert run["embedding"] == saved["last_hidden_state"].mean(0).tolist()
    assert np.allclose(saved["embedding"], bert.floats([1, 2, 3]).mean(0), atol=0.05)


@pytest.mark.parametrize("base", [LLAMA, pytest.param(BERT, marks=pytest.mark.slow)])
def test_a_few_heads_predict_the_traffic_of_many(cli, base):
    many = {"num_attention_heads": 8, "num_key_value_heads": 8, "hidden_size": 128}
    Path("config.json").write_text(json.dumps(base | many | {"num_hidden_layers": 1}))
    words = "hf:.", "--context", 1, *(["--tokens", 2] if base is LLAMA else []), "--json"
    run, predicted = (
        [(x["name"], x["shape"], x["macs"], x["bytes_written"]) for x in ended.json["layers"]]
        for ended in (cli("run", *words, *MODEL), cli("estimate", *words))
    )
    assert predicted == run


@pytest.mark.slow
def test_a_batch_shares_its_weights_but_not_its_caches(cli, described):
    one, four = (
        {x["name"]: x for x in cli("estimate", described, "--batch", n, "--json").json["layers"]}
        for n in (1, 4)
    )
    for name in "prefill up", "decode attention":
        assert four[name]["cycles"] == 4 * one[name]["cycles"]
    assert four["decode up"]["macs"] == 4 * one["decode up"]["macs"]
    assert four["decode up"]["cycles"] < 1.5 * one["decode up"]["cycles"]


@pytest.mark.slow
def test_a_configuration_alone_is_enough_to_explore_inspect_and_time(cli, described):
    words = described, "--context", 1, "--tokens", 2, "--json"
    (point,) = cli("explore", *words, "--sweep", "latency=32", "--predict", "-j1").json["points"]
    assert point["cycles"] == cli("estimate", *words).json["cycles"]
    stated = cli("explore", *words[:-1], "--sweep", "latency=32", "--predict", "-j1").out
    assert "context 1, tokens 2" in stated
    assert cli("run", *words, *MODEL).json["correct"]
    assert cli("inspect", described, "--json").json["supported"]
    found = cli("inspect", described, "--set", "transposer=false", "--json").json
    assert found["keys"] == {"transposer": True}
    Path("config.json").write_text('{"model_type": "t5"}')
    assert "its architecture is 't5'" in cli("inspect", described, "--json").json["reason"]


@pytest.mark.slow
def test_seven_billion_weights_are_predicted_with_a_warning(cli):
    folder = Path(__file__).parents[3] / "examples" / "llama-7b"
    ended = cli("estimate", f"hf:{folder}", "--context", 2000, "--json")
    assert "could not be run" in ended.err
    limit = (6.6e9 + 32 * 2 * 2000 * 4096) / 16
    assert limit < ended.json["cycles_per_token"] < 1.1 * limit


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "hf:llama"], "give --prompt TEXT"),
        (["run", "hf:llama", "--prompt", ""], "the prompt has no tokens"),
        (["run", "hf:llama", "--prompt", "caf\udce9"], "not UTF-8 at character 4"),
        (["run", "hf:llama", "--prompt", "a", "--tokens", 0], "tokens = 0 is not allowed"),
        (["run", "hf:llama", "--prompt", "a", "--tokens", 161], "past the model's limit of 160"),
        (["run", "hf:llama", "--prompt", "a", "--context", 3], "and not both"),
        (["run", "hf:llama", "--prompt", "a", "--input", "x.npy"], "takes a prompt, and no input"),
        (["run", "hf:llama", "--prompt", "a", "--no-fuse"], "through main memory already"),
        (["run", "4x4x4", "--prompt", "a"], "--prompt is for hf:NAME"),
        (["estimate", "hf:llama", "--batch", 10**6], "batch = 1000000 is not allowed"),
        (["estimate", "hf:llama", "--config", "icebreaker"], "vector_lanes = 16"),
        (["explore", "hf:llama", "--batch", 2, "--sweep", "rows=4"], "add --predict"),
        (["compile", "hf:llama", "-o", "a.sy"], "is several programs"),
        (["export", "hf:llama", "-o", "c"], "is neither a model nor one product"),
    ],
    ids=ascii,
)
def test_bad_input_is_refused(cli, llama, words, message):
    ended = cli(*words)
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err
