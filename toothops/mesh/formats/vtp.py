"""VTK PolyData XML, through the optional vtk package."""

import re

import numpy as np
from numpy.typing import NDArray

from toothops.mesh.formats.polygons import Polygons, check_size


def check_vtp_head(head: bytes, size: int) -> None:
    """Each piece states its counts, and most files have one piece."""
    check_size(_declared(head, b"Polys|Strips|Lines|Verts"), _declared(head, b"Points"))


def parse_vtp(data: bytes) -> Polygons:
    """Parse the polygons, with their one-component cell and point arrays."""
    if not data.rstrip().endswith(b"</VTKFile>"):
        raise ValueError("the file is truncated or not a VTP: it does not end with </VTKFile>")
    check_vtp_head(data, len(data))
    if _declared(data, b"Strips"):
        raise ValueError("triangle strips are not supported; save the mesh as triangles")
    try:
        from vtkmodules.util.numpy_support import vtk_to_numpy
        from vtkmodules.vtkCommonDataModel import vtkFieldData
        from vtkmodules.vtkIOXML import vtkXMLPolyDataReader
    except ImportError as error:
        raise ValueError("reading VTP needs the vtk package: pip install vtk") from error

    def arrays(fields: vtkFieldData, skip: int = 0) -> dict[str, NDArray]:
        found = (fields.GetArray(index) for index in range(fields.GetNumberOfArrays()))
        return {
            str(array.GetName()).lower(): vtk_to_numpy(array)[skip:].copy()
            for array in found
            if array is not None and array.GetNumberOfComponents() == 1
        }

    reader = vtkXMLPolyDataReader()
    reader.ReadFromInputStringOn()
    reader.SetInputString(data)  # type: ignore[call-overload]
    errors = []
    for source in (reader, reader.GetExecutive()):  # An observed error is not dumped on the terminal.
        source.AddObserver("ErrorEvent", lambda *event: errors.append(event))  # type: ignore[arg-type]
    reader.Update()
    if errors:
        raise ValueError("the file is damaged or is not VTK PolyData")
    surface = reader.GetOutput()
    if surface.GetNumberOfPolys() == 0 or surface.GetPoints() is None:
        raise ValueError("the mesh has no faces")
    return Polygons(
        vtk_to_numpy(surface.GetPoints().GetData()).astype(np.float64),
        vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).astype(np.int64),
        np.diff(vtk_to_numpy(surface.GetPolys().GetOffsetsArray())),
        arrays(surface.GetCellData(), skip=surface.GetNumberOfVerts() + surface.GetNumberOfLines()),
        arrays(surface.GetPointData()),
    )


def _declared(data: bytes, kinds: bytes) -> int:
    """The total that the pieces' NumberOf... attributes claim."""
    return sum(map(int, re.findall(rb"NumberOf(?:%s)\s*=\s*[\"']\s*(\d+)" % kinds, data)))
