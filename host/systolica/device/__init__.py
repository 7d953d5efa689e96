"""The device as users open it: a backend, the stream API, its operators, and loaded models."""

from .device import BACKENDS, Device, check_matmul, checked_trace
from .model import Model, NodeCost

__all__ = ["BACKENDS", "Device", "Model", "NodeCost", "check_matmul", "checked_trace"]
