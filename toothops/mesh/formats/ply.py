"""ASCII and binary PLY."""

import re
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from toothops.mesh.formats.polygons import Polygons, check_size

_HEADER_END = re.compile(rb"[\r\n]end_header[ \t]*(\r\n|\n|\r)")
_INDEX_LISTS = ("vertex_indices", "vertex_index")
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
    lists: dict[str, tuple[NDArray, NDArray]] = field(default_factory=dict)  # Index lists: all items, and lengths.


def check_ply_head(head: bytes, size: int) -> None:
    """The header states the counts."""
    if end := _HEADER_END.search(head):
        _parse_header(head[: end.start()])


def parse_ply(data: bytes) -> Polygons:
    """Parse the vertex and face elements, with their scalar properties."""
    if (end := _HEADER_END.search(data)) is None:
        raise ValueError("the file is truncated or not a PLY: it has no complete header")
    elements, is_text = _parse_header(data[: end.start()])
    body = memoryview(data)[end.end() :]
    tables = _read_text(body.tobytes(), elements) if is_text else _read_binary(body, elements)

    vertex, face = tables.get("vertex", _Table()), tables.get("face", _Table())
    indices = next(iter(face.lists.values()), None)
    if indices is None or not {"x", "y", "z"} <= vertex.scalars.keys():
        raise ValueError("a PLY mesh needs the vertex properties x, y and z and the face list vertex_indices")
    corners, sizes = indices
    if corners.dtype.kind == "f" and not ((corners == np.rint(corners)) & (np.abs(corners) < 2**53)).all():
        raise ValueError("a face's vertex index is not a whole number")
    vertices = np.stack([vertex.scalars[axis] for axis in "xyz"], axis=1)
    return Polygons(vertices, corners.astype(np.int64), sizes, face.scalars, vertex.scalars)


def _parse_header(data: bytes) -> tuple[list[_Element], bool]:
    """The elements, with their counts checked, and whether the body is text."""
    header = data.decode("utf-8-sig", errors="replace")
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
    counts = {element.name: element.count for element in elements}
    check_size(counts.get("face", 0), counts.get("vertex", 0))
    if not counts.get("face"):
        raise ValueError("the mesh has no faces")
    return elements, is_text


def _read_text(text: bytes, elements: list[_Element]) -> dict[str, _Table]:
    """Read one record a line. Once parsed, an element's numbers are a binary body in which every type is double."""
    line_ends, words_before = _lines(text)
    if (declared := sum(element.count for element in elements)) != (present := len(line_ends) - 1):
        raise ValueError(f"the file is truncated or damaged: its header declares {declared:,} lines, not {present:,}")
    tables, first = {}, 0
    for element in filter(lambda element: element.count, elements):
        last = first + element.count
        bounds = words_before[first : last + 1] - words_before[first]
        values = _numbers(text[line_ends[first] : line_ends[last]], bounds[-1])
        # Values past the declared ones are ignored: MeshLab writes some.
        tables[element.name] = _read_records(values.view(np.uint8).data, bounds * values.itemsize, element)
        first = last
    return tables


def _lines(text: bytes) -> tuple[NDArray, NDArray]:
    """The offsets of the start and of each line's end, and the count of words before each. Blank lines are skipped."""
    characters = np.frombuffer(b"\n%s\n" % text, np.uint8)
    is_blank = characters <= ord(" ")
    words = np.flatnonzero(is_blank[:-1] > is_blank[1:])
    ends = np.flatnonzero((characters == ord("\n")) | (characters == ord("\r")))
    words_before = np.searchsorted(words, ends)
    has_words = np.diff(words_before, prepend=-1) > 0
    return ends[has_words], words_before[has_words]


def _numbers(text: bytes, count: int) -> NDArray[np.float64]:
    problem = ValueError("the data hold text that is not a number with a decimal point")
    is_whole = not text.translate(None, b"0123456789 \t\r\n")  # Integers are parsed eight times as fast.
    try:
        values = np.fromstring(text, np.int64 if is_whole else np.float64, sep=" ")
    except ValueError as error:
        raise problem from error
    if len(values) != count:
        raise problem
    return values.astype(np.float64, copy=False)


def _read_binary(body: memoryview, elements: list[_Element]) -> dict[str, _Table]:
    offset, tables = 0, {}
    for element in elements:
        if element.count and element.properties:
            bounds = _record_bounds(body, offset, element)
            tables[element.name], offset = _read_records(body, bounds, element), int(bounds[-1])
    return tables


def _read_records(body: memoryview, bounds: NDArray[np.int64], element: _Element) -> _Table:
    """Read all records at once; record i is the bytes from `bounds[i]` to `bounds[i + 1]`."""
    table, positions = _Table(), bounds[:-1].copy()
    damaged = ValueError(f"the file is truncated or damaged: a {element.name} record is incomplete")
    for entry in element.properties:
        dtype = entry.length_dtype or entry.dtype
        if (positions + dtype.itemsize > bounds[1:]).any():
            raise damaged
        values = _at_every_byte(body, dtype)[positions]
        positions += dtype.itemsize
        if entry.length_dtype is None:
            table.scalars[entry.name] = values
            continue
        if not ((values >= 0) & (values <= (bounds[1:] - positions) // entry.dtype.itemsize)).all():
            raise damaged
        lengths = values.astype(np.int64)
        if entry.name in _INDEX_LISTS:
            check_size(int(lengths.sum()) - 2 * element.count)
            bases = np.repeat(positions - (np.cumsum(lengths) - lengths) * entry.dtype.itemsize, lengths)
            items = _at_every_byte(body, entry.dtype)[bases + np.arange(len(bases)) * entry.dtype.itemsize]
            table.lists[entry.name] = items, lengths
        positions += lengths * entry.dtype.itemsize
    return table


def _record_bounds(body: memoryview, offset: int, element: _Element) -> NDArray[np.int64]:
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
        return np.arange(offset, end + 1, stride)
    check_size(element.count)  # Records that vary in size are walked one by one.
    bounds = np.full(element.count + 1, offset)
    for record in range(element.count):
        bounds[record + 1] = offset = walk(offset)[0]
    return bounds


def _at_every_byte(body: memoryview, dtype: np.dtype) -> NDArray:
    """A view whose item i is the value that starts at byte i."""
    return np.ndarray(max(len(body) - dtype.itemsize + 1, 0), dtype, body, strides=1)
