"""From the operators of a model's file to a graph, whatever the format.

A format gives a `Source`. `translate` walks its operators, whose converters work on `values` with
the functions of `movement`, `arithmetic` and `layers`, and those add nodes to a `GraphBuilder`.
"""
