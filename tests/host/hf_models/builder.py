"""Tiny Hugging Face folders with random weights."""

import json
import string
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file

from .floats import forward

CHARACTERS = ["<unk>", *string.ascii_letters, *string.digits, *" .,!?\n"]

_SHARED = {
    "vocab_size": len(CHARACTERS),
    "hidden_size": 48,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 160,
}
LLAMA = _SHARED | {
    "model_type": "llama",
    "hidden_act": "silu",
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
}
BERT = _SHARED | {"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12}

TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "decoder": {"type": "Fuse"},
    "model": {
        "type": "BPE",
        "unk_token": "<unk>",
        "vocab": {text: number for number, text in enumerate(CHARACTERS)},
        "merges": [],
    },
}


class Tiny(NamedTuple):
    folder: Path
    config: dict
    weights: dict

    @property
    def name(self):
        return f"hf:{self.folder}"

    def floats(self, ids):
        return forward(self.config, self.weights, ids)

    def save(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "config.json").write_text(json.dumps(self.config))
        (self.folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
        save_file(self.weights, self.folder / "model.safetensors")
        return self


def tiny(folder, base=LLAMA, **changes):
    config = base | changes
    shapes = (_llama_shapes if base is LLAMA else _bert_shapes)(config)
    random, weights = np.random.default_rng(0), {}
    for name, (*shape, biased) in shapes.items():
        values = random.normal(size=shape)
        values = values / shape[1] ** 0.5 if shape[1:] else 1 + values / 4
        weights[f"{name}.weight"] = values.astype(np.float32)
        if biased:
            weights[f"{name}.bias"] = random.normal(0, 0.2, shape[0]).astype(np.float32)
    return Tiny(folder, config, weights).save()


def _llama_shapes(config):
    width, hidden, heads = (
        config[key] for key in ("hidden_size", "intermediate_size", "num_attention_heads")
    )
    dim = config.get("head_dim", width // heads)
    shared, own = dim * config["num_key_value_heads"], config.get("attention_bias")
    biased = own or config["model_type"] == "qwen2"
    block = {
        "input_layernorm": (width, False),
        "post_attention_layernorm": (width, False),
        "self_attn.q_proj": (heads * dim, width, biased),
        "self_attn.k_proj": (shared, width, biased),
        "self_attn.v_proj": (shared, width, biased),
        "self_attn.o_proj": (width, heads * dim, own),
        "mlp.gate_proj": (hidden, width, config.get("mlp_bias")),
        "mlp.up_proj": (hidden, width, config.get("mlp_bias")),
        "mlp.down_proj": (width, hidden, config.get("mlp_bias")),
    }
    table = config["vocab_size"], width, False
    ends = {"model.embed_tokens": table, "model.norm": (width, False)}
    ends |= {} if config.get("tie_word_embeddings") else {"lm_head": table}
    return ends | _repeated(config, "model.layers", block)


def _bert_shapes(config):
    width, hidden = config["hidden_size"], config["intermediate_size"]
    squares = "self.query", "self.key", "self.value", "output.dense"
    block = {
        **{f"attention.{name}": (width, width, True) for name in squares},
        "attention.output.LayerNorm": (width, True),
        "intermediate.dense": (hidden, width, True),
        "output.dense": (width, hidden, True),
        "output.LayerNorm": (width, True),
    }
    return {
        "embeddings.word_embeddings": (config["vocab_size"], width, False),
        "embeddings.position_embeddings": (config["max_position_embeddings"], width, False),
        "embeddings.token_type_embeddings": (2, width, False),
        "embeddings.LayerNorm": (width, True),
    } | _repeated(config, "encoder.layer", block)


def _repeated(config, prefix, block):
    layers = range(config["num_hidden_layers"])
    return {f"{prefix}.{n}.{name}": shape for n in layers for name, shape in block.items()}
