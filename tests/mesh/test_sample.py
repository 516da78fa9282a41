import numpy as np
import pytest
import torch
import trimesh

import toothops
from python_models.points import FEATURE_COUNT, NORMAL, POSITION
from toothops.mesh import Mesh
from toothops.mesh.features import corner_features, curvature_features
from toothops.mesh.sample import Surface

# Areas 1/2, 0 and 3/2.
TRIANGLES = Mesh(np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [-3, 0, 0]]), np.array([[0, 1, 2], [1, 1, 2], [0, 2, 3]]))


def test_points_fall_on_their_faces_in_proportion_to_area():
    sample = Surface.of(TRIANGLES).scatter(4000, np.random.default_rng(0))
    assert torch.bincount(sample.faces).tolist() == [1000, 0, 3000]
    assert (sample.points[sample.faces == 0, 0] >= 0).all()
    torch.testing.assert_close(
        sample.points[sample.faces == 2].mean(0), torch.tensor([-1, 1 / 3, 0]), atol=0.04, rtol=0
    )


def test_a_mask_excludes_faces():
    sample = Surface.of(TRIANGLES).scatter(50, np.random.default_rng(0), torch.tensor([False, True, True]))
    assert sample.faces.unique().tolist() == [2]


def test_corner_features_are_centre_corners_and_normal():
    features = corner_features(Surface.of(TRIANGLES), torch.tensor([0]))
    expected = torch.tensor([[1, 1, 0, -1, -1, 0, 2, -1, 0, -1, 2, 0, 0, 0, 3]]) / 3
    torch.testing.assert_close(features, expected)


def sphere_features(subdivisions, *, inward=False):
    sphere = trimesh.creation.icosphere(subdivisions, radius=5)
    surface = Surface.of(Mesh(sphere.vertices, sphere.faces[:, ::-1] if inward else sphere.faces))
    pool = surface.scatter(2000, np.random.default_rng(0))
    return curvature_features(pool[toothops.farthest_point_sample(pool.points[None], 800)[0]], pool)


def test_curvature_features_do_not_depend_on_the_triangle_size():
    coarse, fine = sphere_features(3), sphere_features(5)
    assert fine.shape == (800, FEATURE_COUNT)
    torch.testing.assert_close(coarse[:, 3:12].mean(0), fine[:, 3:12].mean(0), rtol=0.1, atol=0.003)
    torch.testing.assert_close(fine[:, NORMAL], fine[:, POSITION] / 5, atol=0.15, rtol=0)


@pytest.mark.parametrize(("inward", "sign"), [(False, 1), (True, -1)])
def test_height_and_fanning_tell_a_bump_from_a_hollow(inward, sign):
    assert (sign * sphere_features(4, inward=inward)[:, [6, 8, 9, 11]] > 0).all()
