"""The table of formats. To add a format, write its reader and give it a row."""

import gzip
import os
import re
import zlib
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from kdcli.errors import imported
from kdcli.formats.opening import ShapeFile

GZIP = ".gz"  # Any format may be compressed, and then has this after its own ending.
HEAD_BYTES = 4096
# In the header of a tract or a skeleton that kdcli has written in another format.
ARBITRARY_DIRECTIONS = "kdcli_arbitrary_direction"
TRACED = "kdcli_traced"  # likewise, for the curves of a landmark file


class Format(NamedTuple):
    """A kind of file. Its reader makes a ShapeFile a Geometry, or a list of them or of Masks."""

    name: str
    endings: tuple[str, ...]  # of a file's name, in lower case, such as ".mrk.json" or "lh.white"
    reader: str  # a module of this package with a function `read`, or "module:function"
    frame: str | None = None  # "LPS" or "RAS", where the format itself settles it
    extra: str | None = None  # the optional dependencies that the reader needs
    undirected: bool = False  # Which end of a line comes first means nothing.
    label_map: bool = False  # Its reader unpacks gzip itself, once it has checked the header.
    only_as_mask: bool = False  # The row applies under --kind mask, and not otherwise.
    content: bytes | None = None  # The row applies if this pattern is in the file's first bytes.
    unit: str | None = None  # "mm", where the format itself settles it

    def read(self, file: ShapeFile) -> Any:
        module, _, function = self.reader.partition(":")
        # A damaged file may hold any bits. Shape refuses the numbers that are not finite.
        with imported("numpy").errstate(all="ignore"):
            return getattr(imported(f"kdcli.formats.{module}"), function or "read")(file)

    def has_arbitrary_directions(self, head: bytes) -> bool:
        return self.undirected or ARBITRARY_DIRECTIONS.encode() in head


_LabelMap = partial(Format, extra="formats", label_map=True)
_Picture = partial(_LabelMap, only_as_mask=True)
_FREESURFER = (".white", ".pial", ".pial.t1", ".smoothwm", ".midthickness", ".inflated", ".surf")
_FREESURFER_BY_SIDE = ("lh.orig", "rh.orig", "lh.sphere", "rh.sphere")
FORMATS = (
    Format("OBJ", (".obj",), "obj"),
    Format("PLY", (".ply",), "ply"),
    Format("STL", (".stl",), "stl"),
    Format("OFF", (".off",), "off"),
    Format("GLB", (".glb",), "glb"),
    Format("VTK", (".vtk",), "vtk.legacy"),
    Format("VTP", (".vtp",), "vtk.xml"),
    Format("SWC", (".swc",), "swc", undirected=True),
    Format("TRK", (".trk",), "tracts:read_trk", "RAS", "formats", undirected=True, unit="mm"),
    Format("TCK", (".tck",), "tracts:read_tck", "RAS", undirected=True, unit="mm"),
    Format("table", (".polyline", ".xyz", ".pts", ".csv", ".tsv", ".txt"), "tables.reader"),
    Format("PCD", (".pcd",), "pcd"),
    Format("NumPy", (".npy", ".npz"), "npz"),
    # Medical images, landmarks and laser scans.
    _LabelMap("NIfTI", (".nii",), "imaging.nifti"),
    _LabelMap("MGH", (".mgz", ".mgh"), "imaging.nifti:read_mgh", "RAS"),
    _LabelMap("NRRD", (".nrrd", ".seg.nrrd"), "imaging.nrrd"),
    _LabelMap("MetaImage", (".mha", ".mhd"), "imaging.metaimage"),
    _Picture("TIFF", (".tif", ".tiff", ".ome.tif", ".ome.tiff"), "imaging.pictures:read_tiff"),
    _Picture("PNG", (".png",), "imaging.pictures:read_png"),
    _Picture("NumPy mask", (".npy",), "imaging.pictures:read_array"),
    Format("GIFTI", (".gii", ".surf.gii"), "imaging.cortex:read_gifti", extra="formats", unit="mm"),
    Format("FreeSurfer", _FREESURFER + _FREESURFER_BY_SIDE, "imaging.cortex", unit="mm"),
    Format("FCSV", (".fcsv",), "landmarks.slicer:read_fcsv", unit="mm"),
    Format("markups JSON", (".mrk.json", ".json"), "landmarks.slicer:read_json", unit="mm"),
    Format("particles", (".particles",), "tables.reader"),
    Format("TPS", (".tps",), "landmarks.tps"),
    Format("Morphologika", (".txt",), "landmarks.morphologika", content=rb"(?i)\[individuals\]"),
    Format("LAS", (".las", ".laz"), "las", extra="formats"),
)

_CONDITIONAL = [row for row in FORMATS if row.only_as_mask or row.content]
# The endings of the files that are shapes whatever the options say, each with its usual row.
READERS = {ending: row for row in FORMATS if row not in _CONDITIONAL for ending in row.endings}
_ENDINGS = sorted({ending for row in FORMATS for ending in row.endings}, key=len, reverse=True)


def ending_of(name: str | os.PathLike[str]) -> str:
    """The longest ending in the table that a name has, less any ".gz". Otherwise its extension."""
    plain = os.fspath(name).lower().removesuffix(GZIP)
    return next(filter(plain.endswith, _ENDINGS), None) or os.path.splitext(plain)[1]


def is_other_json(path: str | os.PathLike[str]) -> bool:
    """Slicer's markups may have any .json name, and so do the settings that lie beside images."""
    if ending_of(path) != ".json":
        return False
    opener = gzip.open if os.fspath(path).endswith(GZIP) else open
    with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
        return b'"markups"' not in file.read(HEAD_BYTES)
    return True


def format_of(
    name: str | os.PathLike[str], kind: str | None = None, data: bytes | None = None
) -> Format | None:
    """The row for a file, or None if kdcli does not read it.

    `kind` is the value of --kind. Without the file's `data`, the name alone decides.
    """
    ending = ending_of(name)
    for row in _CONDITIONAL:
        has_content = row.content and data and re.search(row.content, data[:HEAD_BYTES])
        if ending in row.endings and (has_content or (row.only_as_mask and kind == "mask")):
            return row
    return READERS.get(ending)
