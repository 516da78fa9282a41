"""The square of `samples` in every format, and what reading it should give."""

from functools import partial

import numpy as np
import pytest

from tests.mesh.samples import SQUARE, SQUARE_FACES, obj, ply, stl, vtp
from toothops.mesh import ScanError, read_mesh

TEXT_WRITERS = {
    "text.stl": partial(stl, text=True),
    "text.ply": partial(ply, encoding="ascii"),
    "text.obj": obj,
    "text.vtp": vtp,
}
WRITERS = TEXT_WRITERS | {"binary.stl": stl, "little.ply": ply, "big.ply": partial(ply, encoding="binary_big_endian")}


def assert_square(path):
    mesh = read_mesh(path)
    np.testing.assert_array_equal(mesh.vertices, SQUARE)
    np.testing.assert_array_equal(mesh.faces, SQUARE_FACES)


def assert_refused(path, cause):
    with pytest.raises(ScanError, match=cause) as caught:
        read_mesh(path)
    assert str(caught.value).startswith(f"{path}: ")
