"""A bad cable."""

import random

__all__ = ["Noise"]


class Noise:
    """Called with bytes, returns them damaged. Each chance is per byte, and `hits` counts them."""

    def __init__(
        self, *, corrupt: float = 0, drop: float = 0, insert: float = 0, seed: int = 0
    ) -> None:
        self._chances = {"corrupt": corrupt, "drop": drop, "insert": insert}
        self._random = random.Random(seed)
        self.hits = dict.fromkeys(self._chances, 0)

    def __call__(self, data: bytes) -> bytes:
        damaged = bytearray()
        for byte in data:
            if self._strikes("insert"):
                damaged.append(self._random.randrange(256))
            if self._strikes("corrupt"):
                damaged.append(byte ^ self._random.randrange(1, 256))
            elif not self._strikes("drop"):
                damaged.append(byte)
        return bytes(damaged)

    def _strikes(self, kind: str) -> bool:
        struck = self._random.random() < self._chances[kind]
        self.hits[kind] += struck
        return struck
