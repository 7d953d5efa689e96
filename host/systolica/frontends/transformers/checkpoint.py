"""A model's float weights, from its safetensors files, under names that both families share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ...ir import Shape
from .architecture import Architecture
from .folder import Folder, require_packages

__all__ = ["Affine", "Checkpoint"]

_FILE = "model.safetensors"
_INDEX = f"{_FILE}.index.json"
_PREFIXES = "", "model.", "bert.", "distilbert.", "roberta."
_OLD_NAMES = {"weight": "gamma", "bias": "beta"}

_LLAMA = {
    "tokens": "embed_tokens",
    "norm": "norm",
    "head": "lm_head",
    "attention_norm": "layers.{}.input_layernorm",
    "mlp_norm": "layers.{}.post_attention_layernorm",
    **{name: f"layers.{{}}.self_attn.{name}_proj" for name in "qkvo"},
    **{name: f"layers.{{}}.mlp.{name}_proj" for name in ("gate", "up", "down")},
}
_BERT = {
    "tokens": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "types": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
    "attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "mlp_norm": "encoder.layer.{}.output.LayerNorm",
    **{name[0]: f"encoder.layer.{{}}.attention.self.{name}" for name in ("query", "key", "value")},
    "o": "encoder.layer.{}.attention.output.dense",
    "up": "encoder.layer.{}.intermediate.dense",
    "down": "encoder.layer.{}.output.dense",
}
_DISTILBERT = {
    **{name: _BERT[name] for name in ("tokens", "positions", "norm")},
    "attention_norm": "transformer.layer.{}.sa_layer_norm",
    "mlp_norm": "transformer.layer.{}.output_layer_norm",
    **{name[0]: f"transformer.layer.{{}}.attention.{name}_lin" for name in ("q", "k", "v", "out")},
    "up": "transformer.layer.{}.ffn.lin1",
    "down": "transformer.layer.{}.ffn.lin2",
}


class Affine(NamedTuple):
    """A linear layer's matrix or a norm's gamma, and what is added after it."""

    weight: NDArray[Any]
    bias: NDArray[Any]


class Checkpoint:
    """Each tensor is read when it is asked for, so that all are never in memory as floats."""

    def __init__(self, folder: Folder, architecture: Architecture) -> None:
        require_packages("safetensors", "ml_dtypes")
        import ml_dtypes  # noqa: F401  It teaches NumPy the name bfloat16.
        from safetensors import SafetensorError, safe_open

        self._architecture, self._files = architecture, dict[str, Any]()
        encoder = _DISTILBERT if architecture.model_type == "distilbert" else _BERT
        self._names = _LLAMA if architecture.decoder else encoder
        for name in _file_names(folder):
            try:
                file: Any = safe_open(folder.file(name), "numpy")
            except (SafetensorError, OSError) as error:
                raise InputError(f"{name} is damaged or cut short: {error}") from None
            self._files |= dict.fromkeys(file.keys(), file)

    def embeddings(self) -> NDArray[Any]:
        """A row for each token."""
        model = self._architecture
        return self._affine("tokens", 0, model.vocabulary, model.width).weight

    def positions(self) -> NDArray[Any]:
        """What an encoder adds to each token's row, if all are of the first type."""
        model = self._architecture
        rows = self._affine("positions", 0, model.first_position + model.positions, model.width)
        types = self._tensor(self._names["types"], "weight") if "types" in self._names else None
        if types is not None:
            count = max(types.size // model.width, 1)
            _check_shape(f"{self._names['types']}.weight", types, (count, model.width))
        return np.asarray(rows.weight[model.first_position :] + (0 if types is None else types[0]))

    def head(self) -> Affine:
        """A decoder's layer that gives the logits."""
        model = self._architecture
        return self._affine("tokens" if model.tied else "head", 0, model.vocabulary, model.width)

    def norm(self, name: str, layer: int = 0) -> Affine:
        """A block's `attention_norm` or `mlp_norm`, or the `norm` outside the blocks."""
        return self._affine(name, layer, self._architecture.width)

    def linear(self, name: str, layer: int) -> Affine:
        """One of `Architecture.matrices`."""
        model = self._architecture
        rows, columns = model.matrices[name]
        shared = model.kv_heads * model.head_dim
        parts = {
            "qkv": {"q": rows - 2 * shared, "k": shared, "v": shared},
            "output": {"o": rows},
            "up": dict.fromkeys(["gate", "up"] if model.decoder else ["up"], model.hidden),
            "down": {"down": rows},
        }[name]
        found = [self._affine(part, layer, count, columns) for part, count in parts.items()]
        return Affine(*map(np.concat, zip(*found, strict=True)))

    def _affine(self, name: str, layer: int, *shape: int) -> Affine:
        module = self._names[name].format(layer)
        weight, bias = (self._tensor(module, kind) for kind in ("weight", "bias"))
        if weight is None:
            raise InputError(f"its weights lack {module}.weight")
        _check_shape(f"{module}.weight", weight, shape)
        bias = np.zeros(shape[0], np.float32) if bias is None else bias
        _check_shape(f"{module}.bias", bias, shape[:1])
        return Affine(weight, bias)

    def _tensor(self, module: str, kind: str) -> NDArray[Any] | None:
        keys = (
            f"{prefix}{module}.{end}" for prefix in _PREFIXES for end in (kind, _OLD_NAMES[kind])
        )
        if not (key := next(filter(self._files.__contains__, keys), None)):
            return None
        file = self._files[key]
        if (dtype := file.get_slice(key).get_dtype()) not in ("F64", "F32", "F16", "BF16"):
            raise InputError(f"{key} holds {dtype}, and must hold floats of 16 bits or more")
        values = np.asarray(file.get_tensor(key), np.float32)
        if not np.isfinite(values).all():
            raise InputError(f"{key} holds NaN or infinity")
        return values


def _file_names(folder: Folder) -> list[str]:
    if folder.find(_FILE):
        return [_FILE]
    if not folder.find(_INDEX):
        raise InputError(
            f"it has no {_FILE}. Weights are read from no other format, as a pickle such as "
            "pytorch_model.bin can run code"
        )
    places = folder.json(_INDEX).get("weight_map")
    if not isinstance(places, dict):
        raise InputError(f"{_INDEX} has no weight_map")
    return sorted(set(map(str, places.values())))


def _check_shape(name: str, values: NDArray[Any], shape: Shape) -> None:
    if values.shape != shape:
        raise InputError(f"{name} has shape {values.shape}, and config.json asks for {shape}")
