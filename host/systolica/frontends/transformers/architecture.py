"""What `config.json` says of a model."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, PositiveFloat, ValidationError

from systolica_hw.spec.errors import InputError

__all__ = ["Architecture", "Unsupported"]

_DECODERS = "llama", "mistral", "qwen2"
_ENCODERS = "bert", "distilbert", "roberta", "xlm-roberta"
_ACTIVATIONS = {
    "silu": "silu",
    "swish": "silu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
}

_Size = Annotated[int, Field(gt=0, le=1 << 16)]


class Unsupported(InputError):
    """The model is sound, but is not one that Systolica can run."""


def _named(*names: str, default: Any = ...) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


class _Rope(BaseModel, allow_inf_nan=False):
    kind: str = _named("rope_type", "type", default="default")
    rope_theta: PositiveFloat | None = None
    factor: PositiveFloat = 1
    low_freq_factor: PositiveFloat = 1
    high_freq_factor: PositiveFloat = 4
    original_max_position_embeddings: PositiveFloat = 8192
    partial_rotary_factor: float = 1


class _File(BaseModel, allow_inf_nan=False):
    """The keys that matter, with the defaults of the `transformers` package."""

    architectures: list[str] | None = None
    vocab_size: Annotated[int, Field(gt=0, lt=1 << 24)]
    hidden_size: _Size = _named("hidden_size", "dim")
    intermediate_size: _Size = _named("intermediate_size", "hidden_dim")
    layers: Annotated[int, Field(gt=0, le=1024)] = _named("num_hidden_layers", "n_layers")
    heads: Annotated[int, Field(gt=0, le=1024)] = _named("num_attention_heads", "n_heads")
    num_key_value_heads: _Size | None = None
    head_dim: _Size | None = None
    max_position_embeddings: Annotated[int, Field(gt=0)] | None = None
    activation: str | None = _named("hidden_act", "activation", default=None)
    rms_norm_eps: PositiveFloat = 1e-6
    layer_norm_eps: PositiveFloat = 1e-12
    rope_theta: PositiveFloat = 10_000
    rope_scaling: _Rope | None = None
    rope_parameters: _Rope | None = None
    partial_rotary_factor: float = 1
    sliding_window: int | None = None
    use_sliding_window: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    pad_token_id: int | None = None
    eos_token_id: int | list[int] | None = None
    position_embedding_type: str | None = None
    is_decoder: bool = False
    quantization_config: Any = None


@dataclass(frozen=True)
class Architecture:
    """A decoder of the Llama family, or an encoder of the BERT family."""

    model_type: str
    vocabulary: int
    width: int
    """That of the residual stream."""
    hidden: int
    """That within the feed-forward layers."""
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    positions: int
    """The longest context."""
    activation: str
    epsilon: float
    biased: tuple[str, ...]
    """Which of a block's `qkv`, `output`, `up` and `down` have a bias."""
    frequencies: tuple[float, ...] = ()
    """A decoder's, in radians for each position."""
    first_position: int = 0
    """The row of an encoder's table of positions that its first token takes."""
    tied: bool = False
    """A decoder's table of embeddings also gives its logits."""
    end_ids: tuple[int, ...] = ()

    @classmethod
    def of(cls, keys: dict[str, Any]) -> Self:
        """That of the object in a `config.json`."""
        kind = keys.get("model_type")
        if kind not in (*_DECODERS, *_ENCODERS):
            raise Unsupported(
                f"its architecture is {kind!r}, by the model_type in config.json. These run: "
                f"{', '.join(_DECODERS + _ENCODERS)}"
            )
        file, decoder = _parsed(keys), kind in _DECODERS
        _check_supported(file, decoder=decoder)
        kv_heads = (decoder and file.num_key_value_heads) or file.heads
        head_dim = (decoder and file.head_dim) or file.hidden_size / file.heads
        if file.heads % kv_heads or head_dim % (2 if decoder else 1):
            raise InputError(
                f"config.json does not add up: it has {file.heads} heads of {head_dim:g} elements, "
                f"in {kv_heads} groups"
            )
        first = (1 if file.pad_token_id is None else file.pad_token_id) + 1
        first = first if kind.endswith("roberta") else 0
        positions = (file.max_position_embeddings or (2048 if decoder else 512)) - first
        # Within its window, a sliding attention is an ordinary one.
        if file.sliding_window and (kind == "mistral" or file.use_sliding_window):
            positions = min(positions, file.sliding_window)
        if positions < 1:
            raise InputError("config.json leaves the model no positions")
        biases = {
            "qkv": file.attention_bias or kind == "qwen2",
            "output": file.attention_bias,
            **dict.fromkeys(("up", "down"), file.mlp_bias),
        }
        return cls(
            model_type=kind,
            vocabulary=file.vocab_size,
            width=file.hidden_size,
            hidden=file.intermediate_size,
            layers=file.layers,
            heads=file.heads,
            kv_heads=kv_heads,
            head_dim=int(head_dim),
            positions=positions,
            activation=_ACTIVATIONS[file.activation or ("silu" if decoder else "gelu")],
            epsilon=file.rms_norm_eps if decoder else file.layer_norm_eps,
            biased=tuple(name for name, given in biases.items() if given or not decoder),
            frequencies=_frequencies(file, int(head_dim)) if decoder else (),
            first_position=first,
            tied=file.tie_word_embeddings,
            end_ids=tuple(
                np.ravel([] if file.eos_token_id is None else file.eos_token_id).tolist()
            ),
        )

    @property
    def decoder(self) -> bool:
        """Whether it continues a text, rather than embedding it."""
        return self.model_type in _DECODERS

    @property
    def matrices(self) -> dict[str, tuple[int, int]]:
        """The shape of each of a block's weights. A decoder's `up` has its gate's rows first."""
        return {
            "qkv": ((self.heads + 2 * self.kv_heads) * self.head_dim, self.width),
            "output": (self.width, self.heads * self.head_dim),
            "up": ((2 if self.decoder else 1) * self.hidden, self.width),
            "down": (self.width, self.hidden),
        }

    @property
    def weight_bytes(self) -> int:
        """Those of all its int8 matrices. A decoder's last is apart from its embeddings."""
        tables = (2 if self.decoder else 1) * self.vocabulary * self.width
        return tables + self.layers * sum(map(math.prod, self.matrices.values()))


def _parsed(keys: dict[str, Any]) -> _File:
    try:
        return _File.model_validate(keys)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(f"config.json: {place}: {problem['msg']}") from None


def _check_supported(file: _File, *, decoder: bool) -> None:
    rope = file.rope_parameters or file.rope_scaling or _Rope()
    heads = file.architectures or ["ForCausalLM"]
    refusals = {
        f"its activation is {file.activation!r}, and not one of {', '.join(_ACTIVATIONS)}": (
            file.activation not in (None, *_ACTIVATIONS)
        ),
        "its weights are quantised already: give the float model": file.quantization_config,
        f"its rotary scaling is {rope.kind!r}, and not linear, dynamic or llama3": (
            rope.kind not in ("default", "linear", "dynamic", "llama3")
        ),
        "its rotary positions turn only a part of each head": (
            (rope.partial_rotary_factor, file.partial_rotary_factor) != (1, 1)
        ),
        f"it is a {heads[0]}, which predicts no tokens": (
            decoder and not any(name.endswith("ForCausalLM") for name in heads)
        ),
        f"its positions are {file.position_embedding_type!r}, and not absolute": (
            not decoder and file.position_embedding_type not in (None, "absolute")
        ),
        "it is an encoder that is set up as a decoder": not decoder and file.is_decoder,
    }
    for reason, applies in refusals.items():
        if applies:
            raise Unsupported(reason)


def _frequencies(file: _File, dim: int) -> tuple[float, ...]:
    """Dynamic scaling starts only beyond the longest context, and so changes nothing."""
    rope = file.rope_parameters or file.rope_scaling or _Rope()
    found = (rope.rope_theta or file.rope_theta) ** (-np.arange(0, dim, 2) / dim)
    if rope.kind == "linear":
        found /= rope.factor
    elif rope.kind == "llama3":
        # Slow frequencies are slowed further, fast ones are kept, and those between are blended.
        turns = found * rope.original_max_position_embeddings / (2 * np.pi)
        found *= np.interp(
            turns, [rope.low_freq_factor, rope.high_freq_factor], [1 / rope.factor, 1]
        )
    return tuple(found.tolist())
