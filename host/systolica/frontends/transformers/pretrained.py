"""A model by its name. Each of its files is read only once something needs that."""

from functools import cached_property
from os import PathLike
from typing import Any

from systolica_hw.spec.errors import InputError
from systolica_hw.support.files import as_path, read_file

from ...errors import naming
from .architecture import Architecture
from .calibration import quantise, samples
from .checkpoint import Checkpoint
from .folder import Folder
from .quantised import Quantised
from .tokenizer import Tokenizer

__all__ = ["Pretrained"]


class Pretrained:
    """That of `hf:NAME_OR_FOLDER`. `calibrate` is a text file, in place of Systolica's own text."""

    def __init__(self, name: str, calibrate: str | PathLike[str] | None = None) -> None:
        self.name, self._text = name, None if calibrate is None else _read_text(calibrate)
        with naming(name):
            self._folder = Folder(name)
            self.architecture = Architecture.of(self._folder.json("config.json"))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """Its own."""
        with naming(self.name):
            return Tokenizer(self._folder, self.architecture.vocabulary)

    @cached_property
    def quantised(self) -> Quantised:
        """Its weights, once they have been calibrated."""
        model, tokenizer = self.architecture, self.tokenizer
        with naming(self.name):
            sequences = samples(model, tokenizer, self._text)
            return quantise(model, Checkpoint(self._folder, model), sequences)

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads the files for itself, and a sweep's record names a model by its pickle."""
        return {k: value for k, value in vars(self).items() if k not in ("tokenizer", "quantised")}


def _read_text(path: str | PathLike[str]) -> str:
    try:
        text = read_file(as_path(path)).decode("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text, on which a language model is calibrated")
    return text.replace("\r\n", "\n")
