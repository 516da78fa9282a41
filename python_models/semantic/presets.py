"""A semantic network's configuration, as a model folder stores it."""

from dataclasses import dataclass

from python_models.semantic.backend import KERNELS, Backend
from python_models.semantic.compact import CompactNetwork
from python_models.semantic.network import SemanticNetwork
from python_models.semantic.paper import PaperNetwork

PRESETS = ("compact", "paper")


@dataclass(frozen=True)
class SemanticConfig:
    """The network and its preprocessing.

    Up to `points` points are sampled, at most `max_density` per square millimetre, from `depth` millimetres below the
    cusps to half as far above them. The rest of a scan is gingiva. The coarser levels of `compact` are those of a
    sample `refinement` times as sparse.
    """

    preset: str = "compact"
    points: int = 10_000
    max_density: float = 3.0
    depth: float = 16.0
    refinement: int = 1

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}, got {self.preset!r}")
        if not (isinstance(self.points, int) and 256 <= self.points <= 200_000):
            raise ValueError(f"points must be a whole number from 256 to 200000, got {self.points!r}")
        if not (isinstance(self.refinement, int) and self.refinement >= 1):
            raise ValueError(f"refinement must be a positive whole number, got {self.refinement!r}")
        if not (self.max_density > 0 and self.depth > 0):
            raise ValueError(f"max_density and depth must be positive, got {self.max_density} and {self.depth}")


def build_network(config: SemanticConfig, backend: Backend = KERNELS) -> SemanticNetwork:
    return PaperNetwork(backend) if config.preset == "paper" else CompactNetwork(backend, config.refinement)
