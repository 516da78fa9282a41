import numpy as np
import pytest

from toothops import fdi


def test_classes_and_back():
    numbers, classes = [-1, 0, 11, 18, 21, 28, 31, 38, 41, 48], [-1, 0, 1, 8, 9, 16, 17, 24, 25, 32]
    assert fdi.to_class(numbers).tolist() == classes
    assert fdi.from_class(classes).tolist() == numbers
    assert fdi.to_class(fdi.from_class(np.arange(fdi.CLASS_COUNT))).tolist() == list(range(33))


def test_primary_teeth_have_a_jaw_and_a_mirror_but_no_class():
    assert set(fdi.to_class(fdi.PRIMARY)) == {fdi.UNKNOWN}
    assert (fdi.jaw_from_labels([55, 61]), fdi.jaw_from_labels([71, 85])) == ("upper", "lower")
    assert fdi.mirror([55, 61, 71, 85]).tolist() == [65, 51, 81, 75]


def test_mirror_swaps_sides_within_a_jaw():
    assert fdi.mirror(np.int8([-1, 0, 11, 28, 33, 47])).tolist() == [-1, 0, 21, 18, 43, 37]


@pytest.mark.parametrize("label", [1, 10, 19, 49, 56, 99, -2, 11.5, np.nan])
def test_other_numbers_are_refused(label):
    with pytest.raises(ValueError, match=f"label {label} "):
        fdi.to_class([0, label])


def test_a_class_out_of_range_is_refused():
    with pytest.raises(ValueError, match="class 33"):
        fdi.from_class([33])


@pytest.mark.parametrize(
    ("jaw", "names"),
    [
        ("upper", "a_U a_u.stl maxillary.ply UpperJawScan 12upper UPPERJAW 1_up.vtp 007_U_scan Lowery_upper"),
        ("lower", "a-Lower mandible 007_L.ply 007L 1_down LowerJawScan.stl John_U_Smith_lower"),
        (None, "scan flower supper Lowery upper_and_lower wax_up.stl follow-up ZGH1UT1Q 51MXL2ZA John_L_Smith AB1U"),
    ],
)
def test_jaw_names(jaw, names):
    assert {name: fdi.jaw_from_name(name) for name in names.split()} == dict.fromkeys(names.split(), jaw)
