"""Workloads: what the user names → layers → a run on a device, checked → a report."""

from .layer import Layer, Outcome
from .mismatch import Mismatch
from .npy import save_npy
from .parse import parse_workload
from .report import Figures, LayerReport, Report
from .runner import check_workload, run_workload

__all__ = [
    "Figures",
    "Layer",
    "LayerReport",
    "Mismatch",
    "Outcome",
    "Report",
    "check_workload",
    "parse_workload",
    "run_workload",
    "save_npy",
]
