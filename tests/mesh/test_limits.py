import os
import struct
import tracemalloc

import pytest

from tests.mesh.formats import WRITERS, assert_refused, assert_square
from tests.mesh.samples import obj, ply, saved, vtp
from toothops.mesh.formats import polygons
from toothops.mesh.read import MAX_FILE_BYTES

TOO_MANY = polygons.MAX_FACES + 1
STL_BYTES = 84 + 50 * TOO_MANY


def stl_header(count):
    return bytes(80) + struct.pack("<I", count)


def peak_while_refusing(path, cause):
    tracemalloc.start()
    try:
        assert_refused(path, cause)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "head", "size", "cause"),
    [
        ("stated.stl", lambda: stl_header(TOO_MANY), STL_BYTES, "5,000,001 faces .* limit of 5,000,000"),
        ("streamed.stl", lambda: stl_header(0), STL_BYTES, "5,000,001 faces .* limit of 5,000,000"),
        ("claimed.stl", lambda: stl_header(2**32 - 1), 10**8, "limit is 5,000,000"),
        ("binary.ply", lambda: ply().replace(b"face 2", b"face 5000001"), 10**8, "limit of 5,000,000"),
        ("text.ply", lambda: ply(encoding="ascii").replace(b"face 2", b"face 5000001"), 10**8, "limit of 5,000,000"),
        ("vertices.ply", lambda: ply().replace(b"vertex 4", b"vertex 99999999999"), 10**8, "limit of 15,000,000"),
        ("faces.vtp", lambda: vtp().replace(b'Polys="2"', b'Polys="5000001"'), 10**8, "limit of 5,000,000"),
        ("large.obj", obj, MAX_FILE_BYTES + 1, "limit of 1,024 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[-4:] else "",
)
def test_a_header_or_size_past_the_limits_is_refused_unread(tmp_path, name, head, size, cause):
    os.truncate(saved(tmp_path / name, head()), size)
    assert peak_while_refusing(tmp_path / name, cause) < 10**6


def test_an_obj_past_the_limit_is_refused_unparsed(tmp_path):
    path = saved(tmp_path / "a.obj", b"v 0 0 0\n" + b"f 1 1 1\n" * TOO_MANY)
    assert peak_while_refusing(path, "5,000,001 faces") < 1.1 * path.stat().st_size


@pytest.mark.parametrize("name", WRITERS)
def test_the_face_limit_holds_in_every_format(tmp_path, monkeypatch, name):
    path = saved(tmp_path / name, WRITERS[name]())
    monkeypatch.setattr(polygons, "MAX_FACES", 2)
    assert_square(path)
    monkeypatch.setattr(polygons, "MAX_FACES", 1)
    assert_refused(path, "2 faces are more than the limit of 1")
