from functools import cache

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from toothops import fdi
from toothops.synthetic import JawConfig, generate_jaw
from toothops.synthetic.surface import zero_surface


@cache
def coarse(jaw="lower", seed=1, **options):
    return generate_jaw(seed, jaw, JawConfig(spacing=0.9, **options))


def crown(scan, number):
    return scan.mesh.face_centres()[scan.face_labels == number]


def test_surface_nets_give_a_closed_outward_sphere():
    field = np.linalg.norm(np.moveaxis(np.indices((24, 25, 26)), 0, -1) - 11.7, axis=-1) - 9
    sphere = trimesh.Trimesh(*zero_surface(field), process=False)
    assert sphere.is_watertight and sphere.is_winding_consistent
    assert sphere.volume == pytest.approx(4 / 3 * np.pi * 9**3, rel=0.03)


def test_the_seed_decides_the_jaw():
    again = generate_jaw(1, "lower", JawConfig(spacing=0.9))
    np.testing.assert_array_equal(again.mesh.vertices, coarse().mesh.vertices)
    np.testing.assert_array_equal(again.face_labels, coarse().face_labels)
    assert not np.array_equal(coarse(seed=2).mesh.vertices, again.mesh.vertices)


@pytest.mark.parametrize(("jaw", "superior"), [("upper", (0, 0, -1)), ("lower", (0, 0, 1))])
def test_frame_handedness_and_size(jaw, superior):
    scan, order = coarse(jaw), fdi.arch_order(jaw)[1:-1]
    assert set(scan.face_labels) == set(scan.vertex_labels) == {0, *order}
    centres = np.array([crown(scan, number).mean(axis=0) for number in order])
    leftward = centres @ np.cross(superior, (0, -1, 0))
    assert (np.diff(leftward) > 0).all()
    assert 40 < leftward[-2] - leftward[1] < 56  # Between the first molars.
    assert centres[6, 1] < centres[0, 1] - 30
    assert centres[:, 2].min() > crown(scan, 0)[:, 2].mean()
    assert scan.mesh.area_vectors().sum(axis=0)[2] > 1000


def test_missing_teeth_keep_their_space_and_third_molars_make_sixteen():
    scan = coarse(third_molars=True, missing=(35, 11))
    assert set(scan.face_labels) == {0, *fdi.arch_order("lower")} - {35}
    assert KDTree(crown(scan, 34)).query(crown(scan, 36))[0].min() > 5


def test_gaps_open_that_many_contacts():
    def open_contacts(scan):
        crowns = [crown(scan, number) for number in fdi.arch_order("lower")[1:-1]]
        return sum(KDTree(crowns[i]).query(crowns[i + 1])[0].min() > 1.2 for i in range(13))

    assert (open_contacts(coarse()), open_contacts(coarse(gaps=2))) == (0, 2)


@pytest.mark.parametrize("abnormality", ["defects", "displaced"])
def test_an_abnormality_changes_one_crown_and_spares_most(abnormality):
    regular, abnormal = coarse(), coarse(**{abnormality: 1})
    numbers = fdi.arch_order("lower")[1:-1]
    shift = np.median([crown(abnormal, n).mean(axis=0) - crown(regular, n).mean(axis=0) for n in numbers], axis=0)
    changes = [np.quantile(KDTree(crown(abnormal, n) - shift).query(crown(regular, n))[0], 0.95) for n in numbers]
    assert max(changes) > 1
    assert np.median(changes) < 0.5


@pytest.mark.parametrize("options", [{"missing": (19,)}, {"gaps": -1}, {"defects": 7}, {"spacing": 0.01}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        JawConfig(**options)
