"""FDI tooth numbers, the 33 classes that models predict, and the names people give to jaws.

Primary teeth (51 to 85) are valid labels and keep their numbers in files and scores. They have no class:
`to_class` gives them `UNKNOWN`, so training ignores them instead of learning them as permanent teeth.
"""

import re
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Jaw = Literal["upper", "lower"]
Labels = NDArray[np.int64]

JAWS: tuple[Jaw, Jaw] = ("upper", "lower")
GINGIVA = 0
UNKNOWN = -1
CLASS_COUNT = 33

PERMANENT = tuple(10 * quadrant + position for quadrant in range(1, 5) for position in range(1, 9))
PRIMARY = tuple(10 * quadrant + position for quadrant in range(5, 9) for position in range(1, 6))

_QUADRANTS: dict[Jaw, tuple[int, ...]] = {"upper": (1, 2, 5, 6), "lower": (3, 4, 7, 8)}
_JAW_WORDS: dict[Jaw, str] = {
    "upper": r"(upper|maxill(a|ar|ary|aire))(jaw|arch)?(scan)?s?|oberkiefer",
    "lower": r"(lower|mandib(le|ula|ular|ulaire))(jaw|arch)?(scan)?s?|unterkiefer",
}
# "up" needs a number before it ("3_up"), since "wax_up" and "follow_up" name no jaw; a letter in mid-name
# needs a number beside it, since it could be an initial.
_JAW_ABBREVIATIONS: dict[Jaw, str] = {
    "upper": r"(^| )u$|(^| )u \d|\d (u|up)( |$)|^\d+u$",
    "lower": r"(^| )l$|(^| )l \d|\d (l|low|down)( |$)|^\d+l$",
}


def checked(labels: ArrayLike) -> Labels:
    """Return the labels as int64, or raise ValueError at the first that is not an FDI number, 0 or -1."""
    values = np.asarray(labels)
    if values.dtype.kind not in "iuf":
        raise ValueError("labels must be numbers")
    valid = np.isin(values, (UNKNOWN, GINGIVA, *PERMANENT, *PRIMARY))
    if not valid.all():
        raise ValueError(
            f"label {values[~valid].flat[0]:g} is not an FDI tooth number (11 to 48, 51 to 85), "
            "0 for gingiva or -1 for unknown"
        )
    return values.astype(np.int64)


def to_class(labels: ArrayLike) -> Labels:
    """Map FDI numbers to classes: 0 gingiva, 1-8 for 11-18, 9-16 for 21-28, 17-24 for 31-38, 25-32 for 41-48."""
    numbers = checked(labels)
    classes = np.where(numbers > GINGIVA, 8 * (numbers // 10 - 1) + numbers % 10, numbers)
    return np.where(numbers >= PRIMARY[0], UNKNOWN, classes)


def from_class(classes: ArrayLike) -> Labels:
    """Map classes back to FDI numbers; `UNKNOWN` stays."""
    values = np.asarray(classes)
    valid = np.isin(values, np.arange(UNKNOWN, CLASS_COUNT))
    if not valid.all():
        raise ValueError(f"class {values[~valid].flat[0]} is outside {UNKNOWN} to {CLASS_COUNT - 1}")
    return np.array((UNKNOWN, GINGIVA, *PERMANENT), dtype=np.int64)[values.astype(np.int64) + 1]


def mirror(labels: ArrayLike) -> Labels:
    """Swap left and right: the labels of the same jaw after a reflection."""
    numbers = checked(labels)
    return np.where(numbers > GINGIVA, numbers + np.where(numbers // 10 % 2 == 1, 10, -10), numbers)


def arch_order(jaw: Jaw) -> Labels:
    """The jaw's 16 permanent teeth, from the patient's right third molar to the left one."""
    right, left = {"upper": (10, 20), "lower": (40, 30)}[jaw]
    positions = np.arange(1, 9, dtype=np.int64)
    return np.concatenate([right + positions[::-1], left + positions])


def jaw_from_labels(labels: ArrayLike) -> Jaw | None:
    """The jaw that the teeth belong to; None without teeth; ValueError if they come from both jaws."""
    quadrants = checked(labels) // 10
    jaws = [jaw for jaw in JAWS if np.isin(quadrants, _QUADRANTS[jaw]).any()]
    if len(jaws) > 1:
        raise ValueError("the labels hold teeth of both jaws")
    return jaws[0] if jaws else None


def jaw_from_name(name: str, *, abbreviations: bool = True) -> Jaw | None:
    """The jaw that a name states (`UpperJawScan`, `mandible`, `007_L`); None if it states neither or both."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    jaws = [jaw for jaw in JAWS if any(re.fullmatch(_JAW_WORDS[jaw], word) for word in words)]
    if not jaws and abbreviations:
        spaced = re.sub(r"[\W_]+", " ", re.sub(r"\.[a-z]{3,4}$", "", name.lower())).strip()
        jaws = [jaw for jaw in JAWS if re.search(_JAW_ABBREVIATIONS[jaw], spaced)]
    return jaws[0] if len(jaws) == 1 else None
