"""One colour per FDI number, shared by PLY files and pictures."""

import numpy as np
from numpy.typing import NDArray

from toothops import fdi

_GINGIVA = (232, 170, 168)
_UNKNOWN = (150, 150, 150)
# Central incisor to third molar. Neighbours contrast, also across the midline.
_RIGHT = ("4e9be6", "f5c542", "45b97c", "a97be0", "f28e3c", "3cc6d0", "d6569b", "9bbf3b")
_LEFT = ("f7e9a0", "2fa39a", "e8603c", "8fc9f5", "c7dd55", "7d74d9", "d9a05b", "6fd6a8")


def label_colours(labels: fdi.Labels) -> NDArray[np.uint8]:
    """RGB colours, (N, 3). A tooth has the colour of the opposing tooth on its side; primary teeth are darker."""
    table = np.full((fdi.PRIMARY[-1] + 2, 3), _UNKNOWN, dtype=np.uint8)  # The last row serves -1.
    table[fdi.GINGIVA] = _GINGIVA
    for number in (*fdi.PERMANENT, *fdi.PRIMARY):
        quadrant, position = divmod(number, 10)
        colour = bytes.fromhex((_RIGHT if quadrant in (1, 4, 5, 8) else _LEFT)[position - 1])
        table[number] = np.array(list(colour)) * (0.7 if number in fdi.PRIMARY else 1)
    return table[labels]
