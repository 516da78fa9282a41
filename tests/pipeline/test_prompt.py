from dataclasses import replace

import numpy as np
import pytest

from tests.jaws import jaw
from toothops.mesh import Mesh
from toothops.models import ModelError, ToothPicker, load_model

CENTERS, LABELS = jaw().mesh.face_centres(), jaw().face_labels


@pytest.fixture(scope="module")
def picker():
    return ToothPicker(Mesh(jaw().mesh.vertices / 10 + 50, jaw().mesh.faces), units="cm")


@pytest.mark.parametrize("tooth", [31, 44, 37])
def test_a_point_on_or_in_a_tooth_gives_that_tooth(picker, tooth):
    crown = CENTERS[tooth == LABELS]
    for point in (crown.mean(0), crown[crown[:, 2].argmax()]):
        mask = picker.mask(point / 10 + 50)
        assert (mask & (tooth == LABELS)).sum() / (mask | (tooth == LABELS)).sum() > 0.8


def test_a_point_on_the_gingiva_gives_nothing(picker):
    assert not picker.mask(CENTERS[CENTERS[:, 2].argmin()] / 10 + 50).any()


@pytest.mark.parametrize(("point", "message"), [((0, 0, 0), "mm from the scan"), ((0, np.nan, 0), "three finite")])
def test_a_wrong_point_is_refused(picker, point, message):
    with pytest.raises(ValueError, match=message):
        picker.mask(point)


def test_a_model_without_darch_is_refused():
    with pytest.raises(ModelError, match="has no DArch"):
        ToothPicker(jaw().mesh, replace(load_model(), darch=None))
