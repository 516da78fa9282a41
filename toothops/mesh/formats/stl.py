"""Binary and ASCII STL, welded in order of first appearance."""

import re

import numpy as np
from numpy.typing import NDArray

from toothops.mesh.formats.polygons import MAX_FACES, Polygons, check_size

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def check_stl_head(head: bytes, size: int) -> None:
    """A binary file states its faces, or else its size does."""
    if not _is_text(head):
        _binary_counts(head, size)


def parse_stl(data: bytes) -> Polygons:
    """Parse either kind of STL."""
    vertices, corners = weld(_text_corners(data) if _is_text(data) else _binary_corners(data))
    return Polygons(vertices, corners, np.full(len(corners) // 3, 3))


def _is_text(head: bytes) -> bool:
    """Binary headers may start with "solid" too, but a face count below 2^24 holds a zero byte and text never does."""
    return b"\0" not in head[:_HEADER_BYTES] and b"solid" in head[:1024].lower()


def _binary_counts(head: bytes, size: int) -> tuple[int, int]:
    """The faces that the header claims, and those that the file has room for."""
    if size < _HEADER_BYTES:
        raise ValueError("the file is truncated or not an STL: it is shorter than the header")
    claimed = int.from_bytes(head[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    present = (size - _HEADER_BYTES) // _FACET.itemsize
    if claimed > present:
        limit = f" (the limit is {MAX_FACES:,})" if claimed > MAX_FACES else ""
        raise ValueError(
            f"the file is truncated or not an STL: its header claims {claimed:,} faces{limit} and it holds {present:,}"
        )
    check_size(claimed or present)  # Exporters that stream their faces leave the count at 0.
    return claimed, present


def _binary_corners(data: bytes) -> NDArray:
    claimed, present = _binary_counts(data, len(data))
    spare = memoryview(data)[_HEADER_BYTES + claimed * _FACET.itemsize :]
    if len(spare) % _FACET.itemsize == 0 and np.frombuffer(spare, np.uint8).any():
        if claimed:
            raise ValueError(f"the file is damaged: its header claims {claimed:,} faces and it holds {present:,}")
        claimed = present
    return np.frombuffer(data, _FACET, claimed, _HEADER_BYTES)["corners"]


def _text_corners(data: bytes) -> NDArray:
    """Only the vertex lines are read: names may hold anything, and normals the likes of "-1.#IND"."""
    text = data.lower().replace(b"\r", b"\n")
    facets = text.count(b"endfacet")
    check_size(facets)
    if text.rfind(b"endsolid") <= text.rfind(b"endfacet"):
        raise ValueError("the file is truncated: it does not end with 'endsolid'")
    lines = re.findall(rb"\n[ \t]*+vertex[ \t]++(\S.*)", text)
    if len(lines) != 3 * facets:
        raise ValueError(f"the file is damaged: {facets:,} facets need {3 * facets:,} vertex lines, not {len(lines):,}")
    try:
        return np.loadtxt(lines, dtype=[("xyz", "f8", 3)], comments=None)["xyz"] if lines else np.empty((0, 3))
    except ValueError as error:
        raise ValueError("a vertex line does not hold three numbers with decimal points") from error


def weld(corners: NDArray) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Merge corners that are equal in float32, STL's precision. Return the vertices and each corner's vertex."""
    with np.errstate(over="ignore", invalid="ignore"):  # Mesh reports non-finite coordinates.
        points = (corners.astype(np.float32, copy=False) + np.float32(0)).reshape(-1, 3)  # Adding 0 turns -0 into 0.
    first = _first_equal(points.view(np.uint32))
    is_new = first == np.arange(len(points), dtype=np.int32)
    return points.compress(is_new, axis=0), (np.cumsum(is_new) - 1).take(first)


def _first_equal(rows: NDArray[np.uint32]) -> NDArray[np.int32]:
    """For each row of three words, the index of its first occurrence: by hashing, which beats sorting threefold.

    A row that differs from the first in its bucket has all its copies with it in the next round. Each round draws its
    own hash function, so no file makes many rounds; the result does not depend on the draws.
    """
    index = np.arange(len(rows), dtype=np.int32)
    if len(rows) == 0:
        return index
    bits = len(rows).bit_length()
    buckets = rows @ np.random.default_rng().integers(2**64, size=3, dtype=np.uint64)
    buckets = (buckets >> np.uint64(64 - bits)).view(np.int64)
    table = np.full(2**bits, len(rows), np.int32)
    np.minimum.at(table, buckets, index)
    first = table.take(buckets)
    x, y, z = (rows.take(first, axis=0) ^ rows).T
    others = np.flatnonzero(x | y | z)
    first[others] = others[_first_equal(rows.take(others, axis=0))]
    return first
