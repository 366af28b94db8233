"""Formats that kdcli does not read. A sound file of one is told what it is, not called damaged."""

import os
import re

from kdcli.errors import KdcliError
from kdcli.formats.catalogue import HEAD_BYTES

_MESH = "save it as PLY"
_VOLUME = "save it as .nrrd or .nii.gz with 3D Slicer or ITK-SNAP"
# How a file starts, what it then is, and the way on.
_SIGNS = (
    (rb"\s*[PL](\s+[\d.]+){2}\s", "an MNI object", "convert it with FreeSurfer or Surf Ice"),
    (rb"# HyperSurface", "an Amira or Avizo surface", f"{_MESH} there"),
    (rb"# (AmiraMesh|Avizo)", "an Amira or Avizo file", "export it as PLY, NIfTI or a table"),
    (rb"\s*<shapes\b", "a StereoMorph file", "read it with readShapes in R, and save it as TPS"),
    (
        rb"(?s)\xff\xd8\xff.{1,5}(JFIF|Exif|Adobe)",
        "a JPEG image",
        "its compression blurs a mask, so threshold it and save it as PNG for `--kind mask`",
    ),
    (rb"(?s).{128}DICM", "a DICOM file", _VOLUME),
    (rb"\x89HDF\r\n|CDF[\x01\x02]", "an HDF5 or MINC file", _VOLUME),
    (rb"Kaydara FBX|\s*<\?xml[^>]*>\s*<COLLADA|#VRML", "a 3-D scene", f"{_MESH} with MeshLab"),
)
_ENDINGS = {
    ".nhdr": ("the header of an NRRD file in two parts", _VOLUME),
    **dict.fromkeys((".hdr", ".img"), ("half of an Analyze or NIfTI pair", _VOLUME)),
    ".gltf": ("glTF as text", "save it as GLB with Blender"),
    ".vtu": ("VTK's unstructured grid", "extract its surface with ParaView, and save it as VTP"),
    ".nts": ("an NTSYS file", "convert it to TPS with tpsUtil"),
    ".xlsx": ("an Excel workbook", "save the sheet as CSV"),
    "outlines.txt": ("Cellpose's list of outlines", "give its masks, with `--kind mask` `--split`"),
}
_OUTLINE = re.compile(rb"(\d+,\d+,){3,}\d+,\d+\r?\n")


def other_format(name: str) -> KdcliError | None:
    """What to say of a file that could not be read, if it is known by its start or its name."""
    if not os.path.isfile(name):
        return None
    with open(name, "rb") as file:
        head = file.read(HEAD_BYTES)
    found = [facts for sign, *facts in _SIGNS if re.match(sign, head)]
    if not name.endswith(".txt") or _OUTLINE.match(head):
        found += [[*facts] for ending, facts in _ENDINGS.items() if name.lower().endswith(ending)]
    if not found:
        return None
    what, way_on = found[0]
    return KdcliError(f"this is {what}, which kdcli does not read; {way_on}")
