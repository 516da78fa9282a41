"""Generated jaws for the tests of the models."""

from functools import cache

import numpy as np

from toothops.mesh import write_ply
from toothops.synthetic import JawConfig, generate_jaw


@cache
def jaw(seed=0, name="lower", spacing=1.0):
    return generate_jaw(seed, name, JawConfig(spacing=spacing))


def write_jaws(folder, count=2, *, labelled=True):
    """`0_upper.ply`, `0_lower.ply`, `1_upper.ply` and so on."""
    paths = []
    for index in range(count):
        scan = jaw(index // 2, ("upper", "lower")[index % 2])
        paths.append(folder / f"{index // 2}_{scan.jaw}.ply")
        write_ply(paths[-1], scan.mesh, scan.face_labels if labelled else np.zeros_like(scan.face_labels))
    return paths
