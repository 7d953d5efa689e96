"""Between text and token ids, by a model's `tokenizer.json`."""

import json
import re
from collections.abc import Iterable
from typing import Any

from systolica_hw.spec.errors import InputError

from .folder import Folder, require_packages

__all__ = ["Tokenizer"]

_FILE = "tokenizer.json"


class Tokenizer:
    """It adds the special tokens that the model expects, and neither pads nor truncates."""

    def __init__(self, folder: Folder, vocabulary: int) -> None:
        require_packages("tokenizers")
        import tokenizers

        if not folder.find(_FILE):
            raise InputError(
                f"it has no tokenizer: {_FILE} is missing. The transformers package writes one "
                "with `AutoTokenizer.from_pretrained(...).save_pretrained(...)`"
            )
        description = json.dumps(folder.json(_FILE) | {"padding": None, "truncation": None})
        try:
            read: Any = tokenizers.Tokenizer.from_str(description)
            # Since version 1.0, only a compiled tokenizer encodes.
            self._tokenizer = read.compile() if hasattr(read, "compile") else read
        except Exception as error:
            raise InputError(f"{_FILE} is no tokenizer: {error}") from None
        self._vocabulary = vocabulary

    def encode(self, text: str) -> list[int]:
        """The ids of a text."""
        if not isinstance(text, str):
            raise InputError(f"a text must be a str, not {type(text).__name__}")
        # Python turns the bytes of an argument that are not UTF-8 into lone surrogates.
        if found := re.search("[\ud800-\udfff]", text):
            raise InputError(f"the text is not UTF-8 at character {found.start() + 1:,}")
        try:
            ids = [int(each) for each in self._tokenizer.encode(text).ids]
        except Exception as error:
            raise InputError(f"{_FILE} cannot encode the text: {error}") from None
        if max(ids, default=0) >= self._vocabulary:
            raise InputError(
                f"{_FILE} gives the id {max(ids):,}, and the model has {self._vocabulary:,} tokens"
            )
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """The text of some ids, without special tokens."""
        return str(self._tokenizer.decode([int(each) for each in ids]))
