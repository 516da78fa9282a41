"""Seeded inputs. Surfaces come from a real scan if $TOOTHOPS_SCANS names their folder, else from a generated jaw."""

import os
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import Tensor

from python_models.semantic import jaw_input
from toothops.mesh import Mesh, read_mesh
from toothops.mesh.features import corner_features, curvature_features
from toothops.mesh.sample import Surface
from toothops.synthetic import generate_jaw


def surface_source() -> str:
    return "real scan" if "TOOTHOPS_SCANS" in os.environ else "generated jaw"


@cache
def _jaw() -> Surface:
    """In millimetres, in the networks' pose."""
    if "TOOTHOPS_SCANS" not in os.environ:
        return Surface.of(generate_jaw(0, "lower").mesh)
    from python_models.pipeline.pose import estimate_pose

    mesh: Mesh = read_mesh(Path(os.environ["TOOTHOPS_SCANS"], "full-size", "trimmed_lower.ply"))
    pose = estimate_pose(mesh, 1.0)
    assert pose
    return Surface.of(pose.apply(mesh))


def _on_jaw(kind: str, count: int, rng: np.random.Generator) -> Tensor:
    sample = _jaw().scatter(count, rng)[torch.from_numpy(rng.permutation(count))]
    if kind == "scan":
        return sample.points
    if kind == "15-D faces":
        return corner_features(_jaw(), sample.faces)
    return curvature_features(sample, _jaw().scatter(3 * count, rng))


def _trained(features: Tensor) -> Tensor:
    """The shipped network's first and last 32-wide blocks, side by side."""
    pytest.importorskip("safetensors")
    from python_models.pipeline.model import load_model

    network, early = load_model(device="cpu").network, []
    network.get_submodule("encoder.0_0").register_forward_hook(lambda module, given, out: early.append(out))
    with torch.no_grad():
        late = network(features, jaw_input(["lower"] * len(features))).features
    return torch.cat([early[0], late], dim=2)


@lru_cache(maxsize=4)
def cloud(kind: str, batch: int, count: int, seed: int = 0) -> Tensor:
    """`(batch, count, C)` on the CPU, in random order. Callers must not change it."""
    rng = np.random.default_rng(seed)
    if kind in ("scan", "15-D faces", "15-D curvature"):
        return torch.stack([_on_jaw(kind, count, rng) for _ in range(batch)])
    if kind == "cube":
        return torch.from_numpy(40 * rng.random((batch, count, 3), dtype=np.float32))
    if kind == "64-D trained":
        return _trained(cloud("15-D curvature", batch, count, seed))
    if kind.endswith("-D noise"):
        return torch.from_numpy(rng.standard_normal((batch, count, int(kind.split("-")[0])), dtype=np.float32))
    distinct = cloud({"duplicates": "scan", "64-D duplicates": "64-D noise"}[kind], batch, max(count // 100, 1))
    return distinct[:, rng.integers(distinct.shape[1], size=count)]
