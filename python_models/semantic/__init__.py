"""The semantic network: one of 33 classes for each of 10,000 sampled points."""

from python_models.semantic.backend import KERNELS, REFERENCE, Backend
from python_models.semantic.compact import CompactNetwork
from python_models.semantic.faces import FaceLevel
from python_models.semantic.network import TEETH_PER_JAW, PointOutput, SemanticNetwork, jaw_input
from python_models.semantic.paper import PaperNetwork
from python_models.semantic.presets import PRESETS, SemanticConfig, build_network

__all__ = [
    "KERNELS",
    "PRESETS",
    "REFERENCE",
    "TEETH_PER_JAW",
    "Backend",
    "CompactNetwork",
    "FaceLevel",
    "PaperNetwork",
    "PointOutput",
    "SemanticConfig",
    "SemanticNetwork",
    "build_network",
    "jaw_input",
]
