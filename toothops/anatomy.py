"""Typical crown sizes in millimetres, and the outlines and cusps of the four kinds of tooth."""

from dataclasses import dataclass

from toothops.fdi import Jaw

# Crown profiles are sampled at these depths below the tip, in crown heights.
PROFILE_DEPTHS = (0.0, 0.15, 0.35, 0.6, 0.85, 1.1, 1.6)


@dataclass(frozen=True)
class Form:
    """A kind of crown. Profiles are in half-widths and half-depths."""

    width: tuple[float, ...]
    buccal: tuple[float, ...]
    lingual: tuple[float, ...]
    squareness: float
    """The exponent of the outline: 2 is an ellipse."""
    lingual_taper: float
    fossa: float
    """The depth of the hollow on the lingual side, in millimetres."""


INCISOR = Form(
    width=(1.0, 1.05, 1.04, 0.95, 0.8, 0.68, 0.6),
    buccal=(0.32, 0.52, 0.74, 0.93, 1.0, 0.92, 0.8),
    lingual=(0.2, 0.27, 0.42, 0.74, 1.02, 1.0, 0.8),
    squareness=2.7,
    lingual_taper=0.26,
    fossa=0.6,
)
CANINE = Form(
    width=(0.85, 0.98, 1.05, 0.97, 0.8, 0.7, 0.6),
    buccal=(0.25, 0.48, 0.74, 0.95, 1.0, 0.92, 0.8),
    lingual=(0.15, 0.28, 0.48, 0.8, 1.02, 0.98, 0.8),
    squareness=2.1,
    lingual_taper=0.2,
    fossa=0.15,
)
PREMOLAR = Form(
    width=(0.9, 1.0, 1.06, 1.0, 0.86, 0.76, 0.7),
    buccal=(0.66, 0.76, 0.88, 0.98, 1.0, 0.93, 0.85),
    lingual=(0.7, 0.8, 0.92, 1.0, 0.99, 0.92, 0.85),
    squareness=2.3,
    lingual_taper=0.1,
    fossa=0.0,
)
MOLAR = Form(
    width=(0.92, 0.99, 1.04, 1.03, 0.96, 0.88, 0.8),
    buccal=(0.7, 0.79, 0.89, 0.97, 1.0, 0.97, 0.9),
    lingual=(0.76, 0.85, 0.94, 1.0, 1.0, 0.95, 0.9),
    squareness=2.7,
    lingual_taper=0.04,
    fossa=0.0,
)

Cusp = tuple[float, float, float]
"""Distal and buccal position in half-widths and half-depths, and millimetres below the highest tip."""


@dataclass(frozen=True)
class Anatomy:
    """One tooth: mesiodistal `width`, buccolingual `depth`, and the `height` that shows above the gingiva."""

    form: Form
    width: float
    depth: float
    height: float
    cusps: tuple[Cusp, ...] = ()


_UPPER_MOLAR = ((-0.42, 0.55, 0.0), (0.45, 0.5, 0.2), (-0.22, -0.45, -0.1), (0.58, -0.55, 0.6))
_LOWER_MOLAR = ((-0.45, 0.45, 0.1), (0.42, 0.45, 0.2), (-0.45, -0.55, 0.0), (0.42, -0.55, 0.1))
_FIVE_CUSPS = ((-0.52, 0.45, 0.1), (0.15, 0.55, 0.2), (0.66, 0.25, 0.5), (-0.45, -0.55, 0.0), (0.36, -0.55, 0.1))

# Central incisor to third molar.
TEETH: dict[Jaw, tuple[Anatomy, ...]] = {
    "upper": (
        Anatomy(INCISOR, 8.5, 7.2, 8.9),
        Anatomy(INCISOR, 6.9, 6.4, 8.0),
        Anatomy(CANINE, 7.8, 8.2, 9.2, ((-0.08, 0.05, 0.0),)),
        Anatomy(PREMOLAR, 7.2, 9.6, 7.4, ((0.0, 0.55, 0.0), (-0.1, -0.55, 0.8))),
        Anatomy(PREMOLAR, 6.8, 9.4, 6.8, ((0.0, 0.52, 0.0), (-0.1, -0.52, 0.2))),
        Anatomy(MOLAR, 10.4, 11.4, 6.5, _UPPER_MOLAR),
        Anatomy(MOLAR, 9.6, 11.0, 5.7, _UPPER_MOLAR),
        Anatomy(MOLAR, 8.6, 10.2, 4.6, _UPPER_MOLAR[:3]),
    ),
    "lower": (
        Anatomy(INCISOR, 5.4, 5.9, 8.4),
        Anatomy(INCISOR, 6.0, 6.2, 8.6),
        Anatomy(CANINE, 6.8, 7.4, 9.6, ((-0.12, 0.05, 0.0),)),
        Anatomy(PREMOLAR, 7.1, 7.8, 7.8, ((0.0, 0.32, 0.0), (0.0, -0.6, 1.9))),
        Anatomy(PREMOLAR, 7.2, 8.5, 6.8, ((0.0, 0.42, 0.0), (-0.3, -0.56, 0.7), (0.45, -0.5, 1.1))),
        Anatomy(MOLAR, 11.2, 10.6, 6.5, _FIVE_CUSPS),
        Anatomy(MOLAR, 10.6, 10.3, 5.4, _LOWER_MOLAR),
        Anatomy(MOLAR, 10.0, 9.8, 4.6, _LOWER_MOLAR),
    ),
}
