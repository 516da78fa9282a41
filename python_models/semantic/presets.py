"""A semantic network's configuration, as a model folder stores it."""

from dataclasses import dataclass
from typing import ClassVar

from python_models.semantic.backend import KERNELS, Backend
from python_models.semantic.compact import CompactNetwork
from python_models.semantic.network import SemanticNetwork
from python_models.semantic.paper import PaperNetwork

PRESETS = ("compact", "paper")


@dataclass(frozen=True)
class SemanticConfig:
    """The network and its preprocessing.

    Up to `points` points are sampled, at most `max_density` per square millimetre, from `depth` millimetres below the
    cusps to half as far above them. The rest of a scan is gingiva.
    """

    preset: str = "compact"
    points: int = 10_000
    max_density: float = 3.0
    depth: float = 16.0

    least_points: ClassVar = 256

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}, got {self.preset!r}")
        if not (isinstance(self.points, int) and self.least_points <= self.points <= 200_000):
            raise ValueError(f"points must be a whole number from {self.least_points} to 200000, got {self.points!r}")
        if not (self.max_density > 0 and self.depth > 0):
            raise ValueError(f"max_density and depth must be positive, got {self.max_density} and {self.depth}")

    @property
    def corner_features(self) -> bool:
        """Whether a point's features are its triangle's corners, as in the paper, and not curvatures."""
        return self.preset == "paper"


def build_network(config: SemanticConfig, backend: Backend = KERNELS) -> SemanticNetwork:
    return PaperNetwork(backend) if config.preset == "paper" else CompactNetwork(backend)
