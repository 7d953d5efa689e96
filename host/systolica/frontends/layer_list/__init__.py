"""Layer lists in SCALE-Sim's CSV forms: a file → rows of cells → columns → layers."""

from .reader import ListedLayer, read_layer_list

__all__ = ["ListedLayer", "read_layer_list"]
