"""DArch's configuration, as a model folder stores it, and the sizes of its presets. Lengths are in millimetres."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

from python_models.darch.pointnet import Level, Shape

Sampling = Literal["aps", "fps"]
ArchKind = Literal["direct", "coarse", "refined"]

PATCH_POINTS = 2048


@dataclass(frozen=True)
class Sizes:
    """`shape_features`: whether the networks see normals and curvature, or as in the paper only coordinates."""

    backbone: Shape
    segmentor: Shape
    proposal_widths: tuple[int, ...]
    patch_context: int
    shape_features: bool


_SIZES = {
    "compact": Sizes(
        backbone=Shape(
            levels=(
                Level(2048, 1.6, 16, (32,)),
                Level(1024, 3.5, 12, (64,)),
                Level(256, 7.0, 12, (96,)),
                Level(64, 15.0, 12, (128,)),
            ),
            propagation=((96,), (64,)),
            residual=True,
        ),
        segmentor=Shape(
            levels=(Level(512, 1.3, 10, (48,)), Level(128, 2.8, 12, (64,)), Level(32, 6.0, 12, (96,))),
            propagation=((64,), (48,), (32,)),
            residual=True,
            stem=32,
        ),
        proposal_widths=(64, 64),
        patch_context=16,
        shape_features=True,
    ),
    "paper": Sizes(
        backbone=Shape(
            levels=(
                Level(2048, 2.0, 64, (64, 64, 128)),
                Level(1024, 4.0, 32, (128, 128, 256)),
                Level(512, 8.0, 16, (128, 128, 256)),
                Level(256, 12.0, 16, (128, 128, 256)),
            ),
            propagation=((256, 256), (256, 256)),
        ),
        segmentor=Shape(
            levels=(
                Level(512, 2.0, 32, (64, 64, 128)),
                Level(128, 4.0, 64, (128, 128, 256)),
                Level(1, 50.0, 128, (256, 512, 1024)),
            ),
            propagation=((256, 256), (256, 128), (128, 128, 128)),
        ),
        proposal_widths=(128, 128, 128),
        patch_context=256,
        shape_features=False,
    ),
}


@dataclass(frozen=True)
class DArchConfig:
    """The networks, their preprocessing (as in `SemanticConfig`), and how proposals are made.

    `proposals` clusters of votes are picked by `sampling`: along the predicted `arch`, or by farthest points. One
    set of weights serves every choice of these three.
    """

    preset: str = "compact"
    points: int = 16_000
    max_density: float = 5.0
    depth: float = 16.0
    sampling: Sampling = "aps"
    arch: ArchKind = "refined"
    proposals: int = 64

    least_points: ClassVar = PATCH_POINTS
    corner_features: ClassVar = False

    def __post_init__(self) -> None:
        for name, choices in (
            ("preset", tuple(_SIZES)),
            ("sampling", get_args(Sampling)),
            ("arch", get_args(ArchKind)),
        ):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, got {getattr(self, name)!r}")
        for name, least, most in (("points", PATCH_POINTS, 200_000), ("proposals", 2, 256)):
            if not (isinstance(value := getattr(self, name), int) and least <= value <= most):
                raise ValueError(f"{name} must be a whole number from {least} to {most}, got {value!r}")
        if not (self.max_density > 0 and self.depth > 0):
            raise ValueError(f"max_density and depth must be positive, got {self.max_density} and {self.depth}")

    @property
    def sizes(self) -> Sizes:
        return _SIZES[self.preset]
