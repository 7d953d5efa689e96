"""The sizes of an attention."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from systolica_hw.spec.errors import InputError

from ...runtime.arrays import as_flag

__all__ = ["MAX_KEYS", "Problem"]

# Beyond these, a sum of weighted values or the difference of two scores may not fit int32.
MAX_KEYS, _MAX_DIM = 65_536, 65_536


@dataclass(frozen=True)
class Problem:
    """The sizes. With `causal`, the last query sees every key, and each earlier one a key less."""

    heads: int
    queries: int
    keys: int
    dim: int
    value_dim: int
    causal: bool = False
    group: int = 1
    """The consecutive heads of queries that share one head of keys and values."""

    @classmethod
    def of(cls, q: Sequence[int], k: Sequence[int], v: Sequence[int], causal: bool) -> Self:
        """That of operands of these shapes, if it can be computed."""
        for name, shape in {"q": q, "k": k, "v": v}.items():
            if len(shape) != 3 or 0 in shape:
                raise InputError(
                    f"{name} has shape {shape}: it must be [heads, seq, dim], with no empty axis"
                )
        (heads, queries, dim), keys = q, k[1]
        if k[2] != dim or (k[0] != heads and (heads % k[0] or k[0] != v[0])):
            raise InputError(
                f"q has shape {q} and k {k}: their heads and dim must be equal, unless k and v "
                "both have one head for each of several equal groups"
            )
        if k[:2] != v[:2]:
            raise InputError(f"k has shape {k} and v {v}: their heads and seq must be equal")
        causal = as_flag("causal", causal)
        if causal and queries > keys:
            raise InputError(
                f"causal attention of {queries:,} queries needs at least as many keys, not "
                f"{keys:,}: the first queries would see none"
            )
        if keys > MAX_KEYS or dim > _MAX_DIM:
            raise InputError(
                f"sums over {keys:,} keys of dim {dim:,} may not fit int32: the most are "
                f"{MAX_KEYS:,} keys and a dim of {_MAX_DIM:,}"
            )
        return cls(heads, queries, keys, dim, v[2], causal, heads // k[0])

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """Those of q, k, v and the result."""
        shared = self.heads // self.group
        heads = self.heads, shared, shared, self.heads
        rows = self.queries, self.keys, self.keys, self.queries
        dims = self.dim, self.dim, self.value_dim, self.value_dim
        return list(zip(heads, rows, dims, strict=True))

    @property
    def macs(self) -> int:
        """Those of both products, for each query and each key that it sees."""
        hidden = self.queries * (self.queries - 1) // 2 if self.causal else 0
        return self.heads * (self.queries * self.keys - hidden) * (self.dim + self.value_dim)

    def seen(self, query: int) -> int:
        """How many keys a query sees, from the first."""
        return self.keys - (self.queries - 1 - query) if self.causal else self.keys
