"""The dental arch, and the teeth placed along it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from toothops import fdi
from toothops.anatomy import TEETH, Anatomy
from toothops.synthetic.config import JawConfig

# The heading that the arch settles on, in degrees, and the arc length in millimetres over which it turns.
_SHAPES: dict[fdi.Jaw, tuple[float, float]] = {"upper": (74.0, 16.5), "lower": (76.0, 15.0)}


@dataclass(frozen=True, eq=False)
class Arch:
    """A curve from the midline at the origin backwards (+y), sampled at signed arc lengths; positive is +x."""

    arcs: NDArray
    points: NDArray
    outward: NDArray


@dataclass(frozen=True, eq=False)
class Tooth:
    """A placed crown. `axes` holds its distal, buccal and occlusal directions as rows; `tip` is its origin."""

    number: int
    anatomy: Anatomy
    arc: float
    tip: NDArray
    axes: NDArray
    missing: bool
    defect: NDArray | None = None
    """The centre and radius of a broken-out ball, in the tooth's own frame."""


def draw_arch(rng: np.random.Generator, jaw: fdi.Jaw) -> Arch:
    """A random arch, from tapered to square."""
    heading, reach = np.array(_SHAPES[jaw]) * (1 + rng.uniform(-1, 1, 2) * (0.05, 0.1))
    arcs, step = np.linspace(-110, 110, 1101, retstep=True)
    angles = np.sign(arcs) * np.radians(heading) * (1 - np.exp(-((np.abs(arcs) / reach) ** 1.7)))
    tangents = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    points = (np.cumsum(tangents, axis=0) - tangents / 2) * step
    return Arch(arcs, points - points[len(arcs) // 2], tangents[:, ::-1] * (1, -1))


def place_teeth(rng: np.random.Generator, jaw: fdi.Jaw, arch: Arch, config: JawConfig) -> list[Tooth]:
    """Line the teeth up from -x to +x, missing ones included, then apply the abnormalities."""
    # Seen from the occlusal side with the front at -y, the patient's right is -x in a lower jaw and +x in an upper.
    numbers = fdi.arch_order(jaw)[:: 1 if jaw == "lower" else -1].tolist()
    numbers = numbers if config.third_molars else numbers[1:-1]
    size, eruption = rng.uniform(0.95, 1.06), rng.uniform(0.88, 1.08)
    anatomies = [_varied(rng, TEETH[jaw][number % 10 - 1], size, eruption) for number in numbers]

    middle = len(numbers) // 2
    gaps = np.zeros(len(numbers))  # The space on each tooth's -x side.
    gaps[middle + rng.permutation(np.arange(-3, 4))[: config.gaps]] = rng.uniform(1.5, 3.0, 7)[: config.gaps]
    widths = 0.98 * np.array([anatomy.width for anatomy in anatomies])  # Neighbours touch over an area.
    ends = np.cumsum(widths + gaps)
    arcs = ends - widths / 2 - (ends[middle - 1] + gaps[middle] / 2)
    teeth = [
        _placed(rng, arch, number, anatomy, arc, missing=number in config.missing)
        for number, anatomy, arc in zip(numbers, anatomies, arcs, strict=True)
    ]

    present = [index for index, tooth in enumerate(teeth) if not tooth.missing]
    for index in rng.permutation([i for i in present if numbers[i] % 10 <= 5])[: config.displaced]:
        teeth[index] = _displaced(rng, teeth[index])
    for index in rng.permutation(present)[: config.defects]:
        teeth[index] = _broken(rng, teeth[index])
    return teeth


def _varied(rng: np.random.Generator, typical: Anatomy, size: float, eruption: float) -> Anatomy:
    width, depth, height = size * rng.uniform(0.97, 1.03, 3) * (typical.width, typical.depth, typical.height)
    cusps = tuple(
        (u + rng.normal(0, 0.03), v + rng.normal(0, 0.03), w + rng.normal(0, 0.1)) for u, v, w in typical.cusps
    )
    return Anatomy(typical.form, width, depth, height * eruption, cusps)


def _placed(rng: np.random.Generator, arch: Arch, number: int, anatomy: Anatomy, arc: float, missing: bool) -> Tooth:
    sample = np.searchsorted(arch.arcs, arc)
    x, y = arch.outward[sample]
    axes = np.array([[-y * np.sign(arc), x * np.sign(arc), 0], [x, y, 0], [0, 0, 1]])
    is_upper_lateral = number in (12, 22)
    tip = np.append(arch.points[sample], -0.7 * is_upper_lateral) + rng.normal(0, (0.03, 0.2, 0.2)) @ axes
    return Tooth(number, anatomy, arc, tip, _turned(axes, rng.normal(0, 0.06)), missing)


def _displaced(rng: np.random.Generator, tooth: Tooth) -> Tooth:
    side, spin = rng.choice((-1, 1), 2)
    shift = np.array([0, side * rng.uniform(2.0, 3.5), -rng.uniform(0.5, 2.0)])
    return replace(tooth, tip=tooth.tip + shift @ tooth.axes, axes=_turned(tooth.axes, spin * rng.uniform(0.25, 0.6)))


def _broken(rng: np.random.Generator, tooth: Tooth) -> Tooth:
    anatomy, angle = tooth.anatomy, rng.uniform(0, 2 * np.pi)
    across = 0.5 * anatomy.form.buccal[0] * anatomy.depth * np.sin(angle)
    radius = anatomy.width * rng.uniform(0.36, 0.46)
    return replace(tooth, defect=np.array([0.35 * anatomy.width * np.cos(angle), across, -0.3, radius]))


def _turned(axes: NDArray, angle: float) -> NDArray:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ axes
