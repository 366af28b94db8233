"""GIFTI and FreeSurfer surfaces, in scanner coordinates where the file gives them.

FreeSurfer keeps vertices in "surface RAS", whose origin is the centre of the scan. Scanner
coordinates are those of the scan's label maps.
"""

import re
import struct

import numpy as np
from numpy.typing import ArrayLike

from kdcli.arrays import Floats
from kdcli.errors import KdcliError, require
from kdcli.formats.binary import records
from kdcli.formats.cells import Runs
from kdcli.formats.geometry import Geometry
from kdcli.formats.opening import ShapeFile, damaged, decoding

# Where surface RAS takes the scan's three axes to point.
_SURFACE_AXES = np.array([[-1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_UNKNOWN_SPACE, _SCANNER_SPACE = 0, 1  # GIFTI's codes
_TRIANGLE_HEADER = re.compile(rb"\xff\xff\xfe[^\n]*\n\n?(.{8})", re.DOTALL)
# The tags that may follow the faces.
_SCANNER_TAG, _VOLUME_TAG = struct.pack(">i", 2), struct.pack(">i", 20)
_VOLUME = re.compile(rb"xras *=(.*)\nyras *=(.*)\nzras *=(.*)\ncras *=(.*)\n")


def read_gifti(file: ShapeFile) -> Geometry:
    gifti = require("nibabel.gifti", "formats", "reading GIFTI")
    with decoding("GIFTI"):
        image = gifti.GiftiImage.from_bytes(file.data)
        points, triangles = map(image.get_arrays_from_intent, ("pointset", "triangle"))
        if len(points) != 1 or len(triangles) > 1:
            raise KdcliError(
                "it does not hold one surface; files such as .func.gii and .label.gii have only "
                "values, so give the .surf.gii that they belong to"
            )
        [stored] = points
        found = Geometry(stored.data.astype(float).reshape(len(stored.data), 3))
        if triangles:
            found.faces = Runs.of_rows(triangles[0].data.reshape(len(triangles[0].data), 3))
        system = stored.coordsys
        # Tools that move the vertices keep FreeSurfer's keys, but then name the space.
        if system.dataspace != _UNKNOWN_SPACE:
            found.frame = "RAS"
        elif "VolGeomC_R" in stored.meta:
            rows = [[stored.meta[f"VolGeom{row}_{to}"] for to in "RAS"] for row in "XYZC"]
            _from_surface_ras(found, rows)
        elif system.xformspace == _SCANNER_SPACE:
            affine = system.xform.reshape(4, 4)
            _move_to_scanner(found, affine[:3, :3].T, affine[:3, 3])
    return found


def read(file: ShapeFile) -> Geometry:
    """nibabel's reader takes only a path, and loses the tags of a file in scanner coordinates."""
    if not (header := _TRIANGLE_HEADER.match(file.data)):
        raise damaged("it does not start as a FreeSurfer surface of triangles does")
    vertex_count, face_count = struct.unpack(">II", header[1])
    vertices = records(file.data, header.end(), (">f4", 3), vertex_count, "vertices")
    start = header.end() + vertices.nbytes
    faces = records(file.data, start, (">i4", 3), face_count, "faces")
    found, tags = Geometry(vertices, Runs.of_rows(faces)), file.data[start + faces.nbytes :]
    if tags.startswith(_SCANNER_TAG):
        if any(tags[4:8]):
            found.frame = "RAS"
            return found
        tags = tags[8:]
    if not tags.startswith(_VOLUME_TAG) or tags[4:].startswith(b"valid = 0"):
        found.notes.append("it does not say where its scan lies, so it stays in surface RAS")
    elif volume := _VOLUME.search(tags):
        with decoding("FreeSurfer"):
            _from_surface_ras(found, [row.split() for row in volume.groups()])
    else:
        raise damaged("the file ends before it says where its scan lies")
    return found


def _from_surface_ras(found: Geometry, rows: ArrayLike) -> None:
    """`rows` are the directions of the scan's three axes, and then its centre."""
    volume = np.array(rows).astype(float).reshape(4, 3)
    _move_to_scanner(found, _SURFACE_AXES.T @ volume[:3], volume[3])


def _move_to_scanner(found: Geometry, axes: Floats, origin: Floats) -> None:
    found.vertices, found.frame = found.vertices @ axes + origin, "RAS"
    if found.faces and np.linalg.det(axes) < 0:  # A mirror image would face inward.
        found.faces = Runs.of_rows(found.faces.indices.reshape(-1, 3)[:, ::-1])
