"""Transformers in float64, straight from their files' keys. It shares no code with Systolica."""

import math

import numpy as np


def forward(config, weights, ids):
    """A decoder's logits, or an encoder's last hidden state."""
    family = llama if config["model_type"] in ("llama", "mistral", "qwen2") else bert
    return family(config, weights, np.asarray(ids))


def divergence(real, logits):
    """The mean KL divergence of some logits from the real ones."""
    p, q = log_softmax(real), log_softmax(logits)
    return float((np.exp(p) * (p - q)).sum(-1).mean())


def log_softmax(x):
    x = np.asarray(x, float) - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def llama(config, weights, ids):
    heads = config["num_attention_heads"]
    shared = config.get("num_key_value_heads", heads)

    def norm(name, x):
        root = np.sqrt((x**2).mean(-1, keepdims=True) + config["rms_norm_eps"])
        return x / root * weights[f"{name}.weight"]

    table = weights["model.embed_tokens.weight"]
    x = table[ids].astype(float)
    for number in range(config["num_hidden_layers"]):
        layer = f"model.layers.{number}"
        y = norm(f"{layer}.input_layernorm", x)
        q, k, v = (
            in_heads(dense(weights, f"{layer}.self_attn.{name}_proj", y), count)
            for name, count in zip("qkv", (heads, shared, shared), strict=True)
        )
        k, v = (each.repeat(heads // shared, 0) for each in (rotated(config, k), v))
        y = attended(rotated(config, q), k, v, np.tri(len(ids), dtype=bool))
        x = x + dense(weights, f"{layer}.self_attn.o_proj", y)
        y = norm(f"{layer}.post_attention_layernorm", x)
        gate, up = (dense(weights, f"{layer}.mlp.{name}_proj", y) for name in ("gate", "up"))
        x = x + dense(weights, f"{layer}.mlp.down_proj", activated(config, gate) * up)
    head = table if config.get("tie_word_embeddings") else weights["lm_head.weight"]
    return norm("model.norm", x) @ head.T


def bert(config, weights, ids):
    def norm(name, x):
        root = np.sqrt(x.var(-1, keepdims=True) + config["layer_norm_eps"])
        units = (x - x.mean(-1, keepdims=True)) / root
        return units * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    places = np.arange(len(ids))
    if config["model_type"] == "roberta":
        places += config["pad_token_id"] + 1
    picks = {"word": ids, "position": places, "token_type": 0 * ids}
    rows = (weights[f"embeddings.{name}_embeddings.weight"][at] for name, at in picks.items())
    x = norm("embeddings", sum(each.astype(float) for each in rows))
    for number in range(config["num_hidden_layers"]):
        layer, heads = f"encoder.layer.{number}", config["num_attention_heads"]
        q, k, v = (
            in_heads(dense(weights, f"{layer}.attention.self.{name}", x), heads)
            for name in ("query", "key", "value")
        )
        y = dense(weights, f"{layer}.attention.output.dense", attended(q, k, v, True))
        x = norm(f"{layer}.attention.output", x + y)
        y = activated(config, dense(weights, f"{layer}.intermediate.dense", x))
        x = norm(f"{layer}.output", x + dense(weights, f"{layer}.output.dense", y))
    return x


def dense(weights, name, x):
    return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)


def in_heads(x, count):
    return x.reshape(len(x), count, -1).swapaxes(0, 1)


def attended(q, k, v, seen):
    scores = np.where(seen, q @ k.swapaxes(1, 2) / math.sqrt(q.shape[2]), -np.inf)
    return np.hstack(list(np.exp(log_softmax(scores)) @ v))


def rotated(config, x):
    half, scaling = x.shape[2] // 2, config.get("rope_scaling") or {}
    rates = config.get("rope_theta", 10_000) ** (-np.arange(half) / half)
    if scaling.get("rope_type") == "llama3":
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        waves = scaling["original_max_position_embeddings"] / (2 * math.pi / rates)
        kept = np.clip((waves - low) / (high - low), 0, 1)
        rates = kept * rates + (1 - kept) * rates / scaling["factor"]
    elif scaling:
        rates = rates / scaling["factor"]
    angles = np.tile(np.arange(x.shape[1])[:, None] * rates, 2)
    return x * np.cos(angles) + np.dstack([-x[..., half:], x[..., :half]]) * np.sin(angles)


def activated(config, x):
    match config["hidden_act"]:
        case "silu":
            return x * np.exp(-np.logaddexp(0, -x))
        case "relu":
            return np.maximum(x, 0)
        case "gelu_new":
            return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))
