"""Labels painted as colours, decoded by a colour table in the scan's folder."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toothops import fdi
from toothops.mesh.label_json import read_json_object
from toothops.mesh.scan import blaming

# Blended colours along tooth borders are a small share; beyond this the scan is not painted with this table.
_MAX_UNLISTED_SHARE = 0.1


def labels_from_colours(colours: NDArray, scan: Path, jaw: fdi.Jaw | None) -> fdi.Labels | None:
    """Decode (N, 3) colours; None if no table lies beside the scan.

    Unlisted colours are unknown, except that the commonest is gingiva where the table lists none for it.
    """
    tables = [path for path in scan.parent.iterdir() if re.fullmatch(r"(?!\.).*colou?rs\.json", path.name.lower())]
    if not tables:
        return None
    if len(tables) > 1:
        raise ValueError(f"several colour tables lie beside it: {', '.join(sorted(path.name for path in tables))}")
    table = _read_table(tables[0], jaw)
    codes, inverse, counts = np.unique(colours @ [65536.0, 256.0, 1.0], return_inverse=True, return_counts=True)
    labels = np.array([table.get(code, fdi.UNKNOWN) for code in codes.tolist()], dtype=np.int64)
    unlisted = ~np.isin(codes, list(table))
    if fdi.GINGIVA not in table.values() and unlisted.any():
        gingiva = np.argmax(counts * unlisted)
        labels[gingiva], unlisted[gingiva] = fdi.GINGIVA, False
    if not (labels > fdi.GINGIVA).any() or counts[unlisted].sum() > _MAX_UNLISTED_SHARE * len(colours):
        raise ValueError(f"its colours are not the {jaw or 'listed'} teeth's colours in {tables[0].name}")
    return labels[inverse]


def _read_table(path: Path, jaw: fdi.Jaw | None) -> dict[float, int]:
    """`{"R,G,B": FDI}`, or named groups of such entries; groups that are named for the other jaw are left out."""
    content = read_json_object(path)
    groups = content if all(isinstance(group, dict) for group in content.values()) else {"": content}
    table: dict[float, int] = {}
    with blaming(path):
        for name, group in groups.items():
            if jaw and fdi.jaw_from_name(name) not in (jaw, None):
                continue
            for colour, label in group.items():
                channels = re.fullmatch(r"\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*", colour)
                if channels is None or max(map(int, channels.groups())) > 255 or not isinstance(label, int | float):
                    raise ValueError(f'the entry {colour[:40]!r} is not of the form "R,G,B": FDI number')
                code = int.from_bytes(bytes(map(int, channels.groups())), "big")
                if table.setdefault(code, int(fdi.checked(label))) != label:
                    raise ValueError(f"the colour {colour} stands for both {table[code]} and {label}")
    return table
