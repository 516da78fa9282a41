import errno
import os

import numpy as np
import pytest
import trimesh

from tests.mesh.samples import saved, small_jaw
from toothops.mesh import Mesh, atomic_write, read_labelled, write_ply


@pytest.mark.parametrize("offset", [0, 500.001])
def test_a_written_ply_reads_back_exactly_here_and_in_trimesh(tmp_path, offset):
    scan, path = small_jaw(), tmp_path / "new" / "a.ply"
    mesh = Mesh(scan.mesh.vertices + offset, scan.mesh.faces)
    write_ply(path, mesh, scan.face_labels)
    ours, theirs = read_labelled(path), trimesh.load(path, process=False)
    for copy in (ours.mesh, theirs):
        np.testing.assert_array_equal(copy.vertices, mesh.vertices)
        np.testing.assert_array_equal(copy.faces, mesh.faces)
    np.testing.assert_array_equal(ours.face_labels, scan.face_labels)
    assert len(np.unique(theirs.visual.face_colors, axis=0)) == 15


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    path = saved(tmp_path / "a.json", "old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        atomic_write(path, b"new")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = saved(tmp_path / "a.json", "old")
    path.chmod(0o600)
    atomic_write(path, b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
