"""ASCII and binary PLY.

trimesh is not used here: it refuses binary files whose lists vary in length (triangles among quads, partly textured
faces) or that end in a spare byte, and its import alone takes longer than reading a full scan.
"""

import re
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from toothops.mesh.formats.polygons import Polygons, check_size

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_C_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_SIZED_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64")
_TYPES = {name: np.dtype(code) for name, code in _C_TYPES.items()} | {
    name: np.dtype(name) for name in (*_SIZED_TYPES, "double")
}


@dataclass(frozen=True)
class _Property:
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None  # None for a scalar.


@dataclass(frozen=True)
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)


@dataclass(frozen=True)
class _Table:
    scalars: dict[str, NDArray] = field(default_factory=dict)
    lists: dict[str, tuple[NDArray, NDArray]] = field(default_factory=dict)  # All items in a row, and the lengths.


def parse_ply(data: bytes) -> Polygons:
    """Parse the vertex and face elements, with their scalar properties."""
    end = re.search(rb"[\r\n]end_header[ \t]*(\r\n|\n|\r)", data)
    if end is None:
        raise ValueError("the file is truncated or not a PLY: it has no complete header")
    elements, is_text = _parse_header(data[: end.start()].decode("utf-8-sig", errors="replace"))
    counts = {element.name: element.count for element in elements}
    check_size(counts.get("face", 0), counts.get("vertex", 0))
    if not counts.get("face"):
        raise ValueError("the mesh has no faces")

    body = _text_as_doubles(data[end.end() :]) if is_text else memoryview(data)[end.end() :]
    tables: dict[str, _Table] = {}
    offset = 0
    for element in elements:
        tables[element.name], offset = _read_element(body, offset, element)
    if is_text and offset < len(body):
        raise ValueError("the file holds more values than its header declares")

    vertex, face = tables.get("vertex", _Table()), tables["face"]
    indices = face.lists.get("vertex_indices", face.lists.get("vertex_index"))
    if indices is None or not {"x", "y", "z"} <= vertex.scalars.keys():
        raise ValueError("a PLY mesh needs the vertex properties x, y and z and the face list vertex_indices")
    corners, sizes = indices
    if corners.dtype.kind == "f" and not ((corners == np.rint(corners)) & (np.abs(corners) < 2**53)).all():
        raise ValueError("a face's vertex index is not a whole number")
    vertices = np.stack([vertex.scalars[axis] for axis in "xyz"], axis=1)
    return Polygons(vertices, corners.astype(np.int64), sizes, face.scalars, vertex.scalars)


def _parse_header(header: str) -> tuple[list[_Element], bool]:
    encoding = re.search(r"[\r\n]format\s+(\w+)", header)
    if not header.lstrip().lower().startswith("ply") or encoding is None or encoding[1] not in _BYTE_ORDERS:
        raise ValueError("not a PLY: the header must start with 'ply' and state a known format")
    is_text = encoding[1] == "ascii"
    types = {
        name: np.dtype(np.float64) if is_text else dtype.newbyteorder(_BYTE_ORDERS[encoding[1]])  # type: ignore[arg-type]
        for name, dtype in _TYPES.items()
    }
    elements: list[_Element] = []
    for line in header.lower().splitlines():
        match line.split():
            case ["element", name, count] if count.isdecimal():
                elements.append(_Element(name, int(count)))
            case ["property", kind, name] if elements and kind in types:
                elements[-1].properties.append(_Property(name, types[kind], None))
            case ["property", "list", length, kind, name] if elements and {length, kind} <= types.keys():
                elements[-1].properties.append(_Property(name, types[kind], types[length]))
            case ["element" | "property", *_]:
                raise ValueError(f"the header line {line[:60]!r} is not valid PLY")
    return elements, is_text


def _text_as_doubles(text: bytes) -> memoryview:
    """An ASCII body is a binary body in which every type is double, so one reader serves both."""
    try:
        return np.fromstring(text.strip(), sep=" ").view(np.uint8).data
    except ValueError as error:
        raise ValueError("the data hold text that is not a number with a decimal point") from error


def _read_element(body: memoryview, offset: int, element: _Element) -> tuple[_Table, int]:
    table = _Table()
    if element.count == 0 or not element.properties:
        return table, offset
    starts, end = _record_starts(body, offset, element)
    for entry in element.properties:
        if entry.length_dtype is None:
            table.scalars[entry.name] = _at_every_byte(body, entry.dtype)[starts]
            starts += entry.dtype.itemsize
            continue
        lengths = _at_every_byte(body, entry.length_dtype)[starts].astype(np.int64)
        starts += entry.length_dtype.itemsize
        if entry.name.startswith("vertex_ind"):
            check_size(int(lengths.sum()) - 2 * element.count)
            bases = np.repeat(starts - (np.cumsum(lengths) - lengths) * entry.dtype.itemsize, lengths)
            items = _at_every_byte(body, entry.dtype)[bases + np.arange(len(bases)) * entry.dtype.itemsize]
            table.lists[entry.name] = items, lengths
        starts += lengths * entry.dtype.itemsize
    return table, end


def _record_starts(body: memoryview, offset: int, element: _Element) -> tuple[NDArray[np.int64], int]:
    """The byte offset of each record, and of the element's end."""
    truncated = ValueError(f"the file is truncated: it ends within its {element.count:,} {element.name} records")
    lengths_at = {e.length_dtype: _at_every_byte(body, e.length_dtype) for e in element.properties if e.length_dtype}

    def walk(position: int) -> tuple[int, list[tuple[NDArray, int]]]:
        """The end of the record at `position`, and where its list lengths lie."""
        length_fields = []
        for entry in element.properties:
            length = 1
            if entry.length_dtype:
                lengths = lengths_at[entry.length_dtype]
                if position >= len(lengths):
                    raise truncated
                if not 0 <= lengths.item(position) < 2**31:
                    raise ValueError(f"a {element.name} record has a list of length {lengths[position]}")
                length_fields.append((lengths, position))
                length = int(lengths.item(position))
                position += entry.length_dtype.itemsize
            position += length * entry.dtype.itemsize
        if position > len(body):
            raise truncated
        return position, length_fields

    smallest_record = sum((entry.length_dtype or entry.dtype).itemsize for entry in element.properties)
    if offset + element.count * smallest_record > len(body):
        raise truncated
    first_end, length_fields = walk(offset)
    stride = first_end - offset
    end = offset + element.count * stride
    if end <= len(body) and all((lengths[at:end:stride] == lengths[at]).all() for lengths, at in length_fields):
        return np.arange(offset, end, stride), end
    check_size(element.count)  # Records that vary in size are walked one by one.
    starts = np.empty(element.count, dtype=np.int64)
    for record in range(element.count):
        starts[record] = offset
        offset, _ = walk(offset)
    return starts, offset


def _at_every_byte(body: memoryview, dtype: np.dtype) -> NDArray:
    """A view whose item i is the value that starts at byte i."""
    return np.ndarray(max(len(body) - dtype.itemsize + 1, 0), dtype, body, strides=1)
