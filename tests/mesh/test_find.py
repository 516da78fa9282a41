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


@pytest.fixture
def scans(tmp_path):
    return [saved(tmp_path / "data" / name, "x") for name in ("1/A_upper.obj", "2/A_lower.obj", "2/b.v2.STL")]


def test_split_lists_choose_among_the_scans_found(tmp_path, scans):
    data = tmp_path / "data"
    first, second = saved(data / "first.txt", "A_upper\n"), saved(tmp_path / "second.TXT", "b.v2\nA_upper")
    assert find_scans(data) == scans
    assert find_scans([first, data]) == scans[:1]
    assert find_scans([data, first, second]) == [scans[0], scans[2]]


@pytest.mark.parametrize("line", ["a_LOWER \r", "A_lower.obj", "./2/A_lower", '"data\\2\\A_lower.obj"', "{}"])
def test_lines_as_people_write_them(tmp_path, scans, line):
    names = saved(tmp_path / "names.txt", f"\ufeff# the test split\r\n\n{line.format(scans[1])}\n")
    assert find_scans([tmp_path, names]) == [scans[1]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("A_upper\nC_upper\n1/A_lower\n.", "3 of the 4 names .* match no scan, such as 'C_upper'"),
        ("b.v2", r"names both .*2/b\.v2\.STL and .*3/b\.v2\.ply"),
        ("\n", "names no scan"),
        ("A_upper".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_split_is_never_silently_changed(tmp_path, scans, content, cause):
    saved(tmp_path / "data/3/b.v2.ply", "x")
    with pytest.raises(ScanError, match=rf"names\.txt: .*{cause}"):
        find_scans([tmp_path, saved(tmp_path / "names.txt", content)])


def test_accents_match_however_they_are_stored(tmp_path):
    scan = saved(tmp_path / "Zoe\u0308.stl", "x")
    assert find_scans([tmp_path, saved(tmp_path / "names.txt", "ZO\u00cb")]) == [scan]


def test_a_list_alone_asks_for_its_folder(tmp_path):
    with pytest.raises(ScanError, match="give the folder"):
        find_scans(saved(tmp_path / "names.txt", "a"))


def test_a_broken_link_hides_no_other_scan(tmp_path, scans):
    (link := tmp_path / "loop.stl").symlink_to("loop.stl")
    assert find_scans(tmp_path) == [*scans, link]
