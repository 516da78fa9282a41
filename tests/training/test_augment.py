import numpy as np
import pytest

from python_models.training.augment import LabelledJaw, add_base, augment, cut_arch, extract_tooth, mirror
from tests.jaws import jaw


@pytest.fixture
def lower():
    return LabelledJaw(jaw().mesh, jaw().face_labels)


def test_mirroring_swaps_the_numbers_and_mends_the_winding(lower):
    mirrored = mirror(lower)
    assert set(mirrored.labels[lower.labels == 36]) == {46}
    assert mirrored.mesh.face_centres()[mirrored.labels == 36, 0].min() > 0
    np.testing.assert_allclose(mirrored.mesh.area_vectors(), lower.mesh.area_vectors() * [-1, 1, 1], atol=1e-9)


def test_an_extraction_leaves_low_gingiva(lower):
    healed = extract_tooth(lower, 35)
    (gone,) = set(lower.teeth) - set(healed.teeth)
    site = lower.labels == gone
    assert set(healed.labels[site]) == {0}
    assert healed.mesh.face_centres()[site, 2].mean() < lower.mesh.face_centres()[site, 2].mean() - 0.5


def test_a_base_is_gingiva_with_walls_facing_out(lower):
    based = add_base(lower, np.random.default_rng(1))
    added = (based.mesh.faces >= len(lower.mesh.vertices)).any(1)
    assert set(based.labels[added]) == {0}
    assert (based.mesh.area_vectors()[added] * based.mesh.face_centres()[added])[:, :2].sum() > 0


def test_a_cut_arch_has_fewer_teeth(lower):
    assert 0 < len(cut_arch(lower, np.random.default_rng(0)).teeth) < len(lower.teeth)


@pytest.mark.parametrize("seed", range(8))
def test_every_variant_keeps_quadrant_three_at_positive_x(lower, seed):
    variant = augment(lower, np.random.default_rng(seed))
    x = variant.mesh.face_centres()[:, 0]
    assert x[np.isin(variant.labels, (35, 36))].min() > 0 > x[np.isin(variant.labels, (45, 46))].max()
