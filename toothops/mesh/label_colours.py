"""Labels painted as colours, decoded by a colour table in the scan's folder or else by 3D-IOSSeg's."""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toothops import fdi
from toothops.mesh.json_file import json_number, read_json_object
from toothops.mesh.scan import blaming

# Blended colours along tooth borders are a small share; beyond this the scan is not painted with this table.
_MAX_UNLISTED_SHARE = 0.1
# Nobody asked for the built-in table, and other data sets use some of its colours for other teeth.
_MAX_UNLISTED_IOSSEG_SHARE = 0.01

# 3D-IOSSeg comes without a table. By quadrant, from the central incisor back, as 0xRRGGBB.
_IOSSEG_QUADRANTS = {
    1: (0xFF0000, 0x0000FF, 0x00FF00, 0xFFFF00, 0x00FFFF, 0xFF00FF, 0x1E90FF, 0x00FF7F),
    2: (0x7FFF00, 0xFFF68F, 0x3CB371, 0xFF6A6A, 0x836FFF, 0xFFD39B, 0xFF6347, 0x9B30FF),
    3: (0xFF3030, 0x00BFFF, 0xFFA500, 0xCAFF70, 0xC8FFFF, 0xFFE4FF, 0xFF9BFF, 0xFF4500),
    4: (0x8B0000, 0x90EE90, 0x008B8B, 0x00008B, 0x8B008B, 0xFF69B4, 0xE6E6FA, 0xFFE4B5),
}
_WHITE = 0xFFFFFF

Table = dict[float, int]


def labels_from_colours(colours: NDArray, scan: Path, jaw: fdi.Jaw | None) -> fdi.Labels | None:
    """Decode (N, 3) colours; None if no table lies beside the scan and they are not 3D-IOSSeg's.

    Unlisted colours are unknown, except that the commonest is gingiva where the table lists none for it.
    """
    names = os.listdir(scan.parent)  # noqa: PTH208 (a Path for each of thousands of files takes longer than the scan)
    tables = sorted(name for name in names if name.lower().endswith(("colours.json", "colors.json")) and name[0] != ".")
    if len(tables) > 1:
        raise ValueError(f"several colour tables lie beside it: {', '.join(tables)}")
    codes, inverse, counts = np.unique(colours @ [65536.0, 256.0, 1.0], return_inverse=True, return_counts=True)
    if not tables:
        labels = _iosseg_labels(codes, counts)
        return None if labels is None else labels[inverse]
    table = _read_table(scan.parent / tables[0], jaw)
    labels, unlisted = _look_up(codes, table), ~np.isin(codes, list(table))
    if fdi.GINGIVA not in table.values() and unlisted.any():
        gingiva = np.argmax(counts * unlisted)
        labels[gingiva], unlisted[gingiva] = fdi.GINGIVA, False
    if not (labels > fdi.GINGIVA).any() or counts[unlisted].sum() > _MAX_UNLISTED_SHARE * len(colours):
        raise ValueError(f"its colours are not the {jaw or 'listed'} teeth's colours in {tables[0]}")
    return labels[inverse]


def _iosseg_labels(codes: NDArray, counts: NDArray) -> fdi.Labels | None:
    """The colours' labels, if they are white and those of both sides of one jaw."""
    for sides in ((1, 2), (3, 4)):
        table: Table = {_WHITE: fdi.GINGIVA}
        for side in sides:
            table |= {code: 10 * side + place for place, code in enumerate(_IOSSEG_QUADRANTS[side], 1)}
        labels = _look_up(codes, table)
        unlisted_share = counts[labels == fdi.UNKNOWN].sum() / counts.sum()
        if {fdi.GINGIVA, *sides} <= set(labels // 10) and unlisted_share <= _MAX_UNLISTED_IOSSEG_SHARE:
            return labels
    return None


def _look_up(codes: NDArray, table: Table) -> fdi.Labels:
    return np.array([table.get(code, fdi.UNKNOWN) for code in codes.tolist()], dtype=np.int64)


def _read_table(path: Path, jaw: fdi.Jaw | None) -> Table:
    """`{"R,G,B": FDI}`, or named groups of such entries; groups that are named for the other jaw are left out."""
    content = read_json_object(path)
    groups = content if all(isinstance(group, dict) for group in content.values()) else {"": content}
    table: Table = {}
    with blaming(path):
        for name, group in groups.items():
            if jaw and fdi.jaw_from_name(name) not in (jaw, None):
                continue
            for colour, value in group.items():
                channels = re.fullmatch(r"(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})", colour)
                if channels is None or max(map(int, channels.groups())) > 255:
                    raise ValueError(f'the entry {colour[:40]!r} is not of the form "R,G,B": FDI number')
                code = int.from_bytes(bytes(map(int, channels.groups())), "big")
                label = int(fdi.checked(json_number(value, f"the label of {colour}")))
                if table.setdefault(code, label) != label:
                    raise ValueError(f"the colour {colour} stands for both {table[code]} and {label}")
    return table
