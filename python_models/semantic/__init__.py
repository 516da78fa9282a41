"""The semantic network: one of 33 classes for each of 10,000 sampled points."""

from python_models.semantic.backend import KERNELS, REFERENCE, Backend
from python_models.semantic.compact import CompactNetwork
from python_models.semantic.network import PointOutput, SemanticNetwork, jaw_input
from python_models.semantic.paper import PaperNetwork
from python_models.semantic.presets import PRESETS, SemanticConfig, build_network

__all__ = [
    "KERNELS",
    "PRESETS",
    "REFERENCE",
    "Backend",
    "CompactNetwork",
    "PaperNetwork",
    "PointOutput",
    "SemanticConfig",
    "SemanticNetwork",
    "build_network",
    "jaw_input",
]
