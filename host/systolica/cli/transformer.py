"""What commands print of a transformer: its text as it comes, and the cycles of its tokens."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from systolica_hw.spec.units import duration, seconds

if TYPE_CHECKING:
    from ..workloads.transformer import TransformerLayer

__all__ = ["TextPrinter", "describe_tokens"]

_SHOWN = 4
"""The elements of an embedding that are printed."""
_INCOMPLETE = "\ufffd"
"""What the first bytes of a character decode to, when a later token is to bring the rest."""


class TextPrinter:
    """Prints a prompt and its continuation, piece by piece."""

    def __init__(self, layer: "TransformerLayer") -> None:
        self._tokenizer, self._prompt = layer.source.tokenizer, layer.prompt_ids or []
        self._text = self._printed = ""

    def __call__(self, ids: Sequence[int]) -> None:
        self._text = self._tokenizer.decode([*self._prompt, *ids])
        # A progress bar takes the line that the cursor is in, so that must hold no text.
        if sys.stdout.isatty() and sys.stderr.isatty():
            self._print_over(self._text.rstrip(_INCOMPLETE))
        else:
            self._print(self._text.rstrip(_INCOMPLETE))

    def end(self) -> None:
        """Print whatever was held back, and an empty line."""
        if sys.stdout.isatty() and sys.stderr.isatty():
            print(flush=True)
        elif self._text:
            self._print(f"{self._text}\n\n")

    def _print(self, text: str) -> None:
        print(_inert(text[len(self._printed) :]), end="", flush=True)
        self._printed = text

    def _print_over(self, text: str) -> None:
        """Go back to the unfinished line, print it again with its new end, and leave it."""
        from rich.text import Text

        from .output import console

        out = console()

        def rows(text: str) -> list[str]:
            return [row.plain for row in Text(_inert(text)).wrap(out, out.width - 1)]

        done = len(rows(self._printed)) - 1 if self._printed else 0
        back = "\x1b[F\x1b[K" if self._printed else ""
        print(back + "\n".join(rows(text)[done:]), flush=True)
        self._printed = text


def describe_tokens(figures: Mapping[str, Any], clock_mhz: float | None) -> dict[str, str]:
    """The fields for the prefill and for each token, from `TransformerLayer.figures`."""

    def cycles(count: int) -> str:
        time = f", {duration(seconds(count, clock_mhz))}" if clock_mhz else ""
        return f"{count:,} cycles{time}"

    batch = f"{figures['batch']:,} × " if figures["batch"] > 1 else ""
    count = figures["prompt_tokens"]
    fields = {"Prefill": f"{batch}{count:,} {'token' if count == 1 else 'tokens'}"}
    if prefill := figures["prefill_cycles"]:
        fields["Prefill"] += f" in {cycles(prefill)}, at {figures['prefill_utilization']:.1%}"
    if steps := figures.get("decode_steps"):
        fields["Decoding"] = f"{steps:,} {'step' if steps == 1 else 'steps'}"
        fields["Decoding"] += f" of {figures['batch']:,} tokens" if batch else ""
        if mean := figures["cycles_per_token"]:
            fields["Decoding"] += f", each in {cycles(mean)}"
            if clock_mhz:
                rate = figures["batch"] / seconds(mean, clock_mhz)
                fields["Decoding"] += (
                    f" ({rate:{',.0f' if rate >= 100 else '.3g'}} tokens a second)"
                )
    if each := figures.get("token_cycles"):
        fields["Each token"] = ", ".join(f"{count:,}" for count in each)
    if embedding := figures.get("embedding"):
        first = ", ".join(f"{each:.4f}" for each in embedding[:_SHOWN])
        fields["Embedding"] = f"{first}, … (-o Y.npz or --json gives all {len(embedding):,})"
    return fields


def _inert(text: str) -> str:
    """A model's text, without the characters that would steer a terminal."""
    return "".join(c for c in text if c in "\n\t" or not (c < " " or "\x7f" <= c <= "\x9f"))
