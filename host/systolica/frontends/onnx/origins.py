"""Telling what became of a calibrated model in the terms of the float model, which users have."""

import re
from collections import Counter
from collections.abc import Mapping

from ..translation.source import Operator
from ..translation.translate import Translation

__all__ = ["in_float_terms"]

_SUFFIX = re.compile(r"_(QuantizeLinear_(In|Out)put|DequantizeLinear_Output)$")
"""What the quantiser adds to the name of a tensor."""


def in_float_terms(found: Translation, floats: Mapping[int, Operator]) -> Translation:
    """The same, with the float model's operators and tensors for those of its QDQ form."""
    producers = {key: place for place, each in floats.items() for key in each.outputs}
    places = _places(found.operators, floats, producers)
    reasons: dict[int, str] = {}
    for position, reason in sorted(found.reasons.items()):
        reasons.setdefault(places[position], reason)
    cut = dict.fromkeys(_SUFFIX.sub("", key) for key in found.cut)
    return Translation(
        floats,
        reasons,
        {node: places[position] for node, position in found.nodes.items()},
        found.graph,
        cut=[key for key in cut if key in producers],
    )


def _places(
    quantised: Mapping[int, Operator], floats: Mapping[int, Operator], producers: Mapping[str, int]
) -> dict[int, int]:
    """Each stands for the float operator with its name or its output, or else for its reader."""
    counts = Counter(each.name for each in floats.values())
    named = {each.name: n for n, each in floats.items() if counts[each.name] == 1}
    places, readers = {}, dict[str, int]()
    for position, operator in reversed(list(quantised.items())):
        output = operator.outputs[0]
        place = producers.get(_SUFFIX.sub("", output), readers.get(output, max(floats)))
        places[position] = named.get(operator.name, place)
        readers |= dict.fromkeys(operator.inputs, places[position])
    return places
