import pytest

from tests.mesh.samples import saved
from toothops.mesh import ScanError, find_scans, named_jaw


def test_scans_are_found_sorted_and_once(tmp_path):
    scans = [saved(tmp_path / name, "x") for name in ("a/deep/z.STL", "b.obj", "c.ply", "d.vtp")]
    for clutter in ("._b.obj", ".cache/e.stl", "__MACOSX/f.stl", "b.json"):
        saved(tmp_path / clutter, "x")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert find_scans([scans[2], tmp_path, tmp_path / "a" / ".." / "b.obj"]) == scans


def test_finding_nothing_is_an_error(tmp_path):
    for paths, cause in (([tmp_path], "holds no STL"), ([tmp_path / "typo"], "typo: no such"), ([], "no scan")):
        with pytest.raises(ScanError, match=cause):
            find_scans(paths)


@pytest.mark.parametrize(
    ("path", "jaw"),
    [
        ("/data/upper/ID/scan.obj", "upper"),
        ("/data/upper/ID/ID_lower.obj", "lower"),
        ("/data/Mandible/scan.stl", "lower"),
        ("/upper/far/above/scan.stl", None),
        ("/data/Smith_L/scan.stl", None),
    ],
)
def test_the_file_name_comes_before_its_folders(path, jaw):
    assert named_jaw(path) == jaw
