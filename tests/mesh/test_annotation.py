import json

import numpy as np
import pytest

from tests.jaws import jaw
from toothops.mesh import Mesh, ScanError, write_ply
from toothops.mesh.annotation import Annotation, read_annotation

STRIP = Mesh(
    np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0], [2, 0, 0]]), np.array([[0, 2, 1], [1, 2, 3], [2, 4, 3]])
)


def annotated(folder, text):
    write_ply(folder / "a.ply", STRIP, np.array([11, 12, 13]))
    (folder / "a.teeth.json").write_bytes(text.encode())
    return read_annotation(folder / "a.ply")


def test_masks_are_faces_or_vertices_and_the_scans_own_labels_are_not_read(tmp_path):
    teeth = [
        {"centroid": [0, 0, 0], "faces": [0]},
        {"centroid": [1, 0, 0]},
        {"centroid": [2, 0, 0], "vertices": [3, 4]},
    ]
    annotation = annotated(tmp_path, json.dumps({"teeth": teeth}))
    assert annotation.face_teeth.tolist() == [1, 0, 3]
    assert annotation.masked.tolist() == [True, False, True]
    assert annotation.centroids[:, 0].tolist() == [0, 1, 2]


def test_a_file_as_people_save_it_reads_the_same(tmp_path):
    annotation = annotated(tmp_path, '\ufeff{"Teeth": [\r\n{"Centroid": ["0.5", 0, 0], "FACES": ["1", 2.0]}]}\r\n')
    assert (annotation.centroids.tolist(), annotation.face_teeth.tolist()) == ([[0.5, 0, 0]], [0, 1, 1])


def test_a_face_in_two_masks_is_unknown(tmp_path):
    teeth = [{"centroid": [0, 0, 0], "faces": [0, 1]}, {"centroid": [1, 0, 0], "faces": [1, 2]}]
    assert annotated(tmp_path, json.dumps({"teeth": teeth})).face_teeth.tolist() == [1, -1, 2]


@pytest.mark.parametrize(
    ("tooth", "message"),
    [
        ({"centroid": [0, 0]}, "needs a 'centroid' of three numbers"),
        ({"faces": [0]}, "needs a 'centroid'"),
        ({"centroid": [0, 0, "nan"]}, "must be a number"),
        ({"centroid": [0, 0, 0], "faces": [3]}, "holds 3, but the mesh has faces 0 to 2"),
        ({"centroid": [0, 0, 0], "vertices": [-1]}, "holds -1"),
        ({"centroid": [0, 0, 0], "mask": [0]}, "has the key 'mask'"),
        ([0, 0, 0], "list of 1 to 32 objects"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, tooth, message):
    with pytest.raises(ScanError, match=f"a.teeth.json: .*{message}"):
        annotated(tmp_path, json.dumps({"teeth": [tooth]}))


def test_thinning_keeps_every_centroid_and_the_share_of_whole_masks():
    full = Annotation.of(jaw().mesh, jaw().face_labels)
    thinned = [full.thinned(0.2, np.random.default_rng(seed)) for seed in range(40)]
    assert np.mean([each.masked.mean() for each in thinned]) == pytest.approx(0.2, abs=0.015)
    kept = np.flatnonzero(thinned[0].masked) + 1
    assert np.array_equal(thinned[0].face_teeth, np.where(np.isin(full.face_teeth, kept), full.face_teeth, 0))
    assert np.array_equal(thinned[0].centroids, full.centroids)
