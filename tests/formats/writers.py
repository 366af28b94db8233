"""Writers made from each format's specification, and measures that need no kernel."""

import base64
import io
import json
import lzma
import struct
import zlib

import numpy as np

# A pyramid on a square of side 6, of height 4, wound outward.
PYRAMID = np.array([[0, 0, 0], [6, 0, 0], [6, 6, 0], [0, 6, 0], [3, 3, 4]], float)
SIDES = [[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]
POLYGONS = [[0, 3, 2, 1], *SIDES]
TRIANGLES = [[0, 3, 2], [0, 2, 1], *SIDES]
PYRAMID_AREA, PYRAMID_VOLUME = 96, 48


def corners(shape):
    return shape.vertices if shape.cells is None else shape.vertices[shape.cells]


def vectors(shape):
    """Each segment, or each triangle's normal at the length of its area."""
    edges = corners(shape)[:, 1:] - corners(shape)[:, :1]
    return edges[:, 0] if shape.order == 1 else np.cross(edges[:, 0], edges[:, 1]) / 2


def mass(shape):
    return np.linalg.norm(vectors(shape), axis=1).sum()


def volume(shape):
    return np.linalg.det(corners(shape)).sum() / 6


def rows(table, before="", between=" "):
    listed = table.tolist() if isinstance(table, np.ndarray) else table
    return "".join(f"{before}{between.join(map(str, row))}\n" for row in listed)


def sized(cells):
    return [[len(cell), *cell] for cell in cells]


def flat(cells):
    return [index for cell in cells for index in cell]


def obj(vertices, faces=(), lines=()):
    text = rows(vertices, "v ")
    for key, cells in (("f ", faces), ("l ", lines)):
        text += rows([[index + 1 for index in cell] for cell in cells], key)
    return text.encode()


def off(vertices, faces=()):
    return f"OFF\n{len(vertices)} {len(faces)} 0\n{rows(vertices)}{rows(sized(faces))}".encode()


def ply(vertices, faces=(), lines=(), encoding="ascii"):
    edges = [line[at : at + 2] for line in lines for at in range(len(line) - 1)]
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex {len(vertices)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\n"
        f"element edge {len(edges)}\nproperty int vertex1\nproperty int vertex2\nend_header\n"
    )
    if encoding == "ascii":
        return (header + rows(vertices) + rows(sized(faces)) + rows(edges)).encode()
    order = ">" if "big" in encoding else "<"
    parts = [header.encode(), vertices.astype(f"{order}f4").tobytes()]
    parts += [struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces]
    return b"".join([*parts, np.array(edges, f"{order}i4").tobytes()])


def stl(vertices, faces, binary=False):
    triangles = vertices[np.array(faces)]
    if binary:
        records = np.zeros(len(faces), "(3,)<f4, (3,3)<f4, <u2")
        records["f1"] = triangles
        return b"solid".ljust(80) + struct.pack("<I", len(faces)) + records.tobytes()
    facets = (
        f"facet normal 0 0 0\nouter loop\n{rows(triangle, 'vertex ')}endloop\nendfacet\n"
        for triangle in triangles
    )
    return f"solid s\n{''.join(facets)}endsolid s\n".encode()


def vtk(vertices, faces=(), lines=(), strips=(), binary=False, offsets=False):
    def array(values, code):
        if binary:
            return np.array(values, code).tobytes() + b"\n"
        return rows([np.ravel(values).tolist()]).encode()

    data = (
        f"# vtk DataFile Version {5.1 if offsets else 3.0}\ntitle\n"
        f"{'BINARY' if binary else 'ASCII'}\nDATASET POLYDATA\nPOINTS {len(vertices)} double\n"
    ).encode() + array(vertices, ">f8")
    for name, cells in (("POLYGONS", faces), ("LINES", lines), ("TRIANGLE_STRIPS", strips)):
        if cells and offsets:
            ends = np.cumsum([0, *map(len, cells)])
            data += f"{name} {len(ends)} {ends[-1]}\nOFFSETS vtktypeint64\n".encode()
            data += array(ends, ">i8") + b"CONNECTIVITY vtktypeint64\n" + array(flat(cells), ">i8")
        elif cells:
            stream = flat(sized(cells))
            data += f"{name} {len(cells)} {len(stream)}\n".encode() + array(stream, ">i4")
    return data


def vtp(vertices, faces=(), lines=(), layout="ascii", compressor=None, order="<", pieces=1):
    """layout is ascii, binary (inline base64), or raw or base64 (both appended)."""
    appended = bytearray()

    def packed(content):
        if compressor is None:
            return [struct.pack(f"{order}Q", len(content)) + content]
        if compressor == "LZ4":
            import lz4.block

            block = lz4.block.compress(content, store_size=False)
        else:
            block = (zlib if compressor == "ZLib" else lzma).compress(content)
        return [struct.pack(f"{order}4Q", 1, len(content), 0, len(block)), block]

    def array(name, values, type_name):
        start = f'<DataArray type="{type_name}" Name="{name}"'
        if layout == "ascii":
            return f'{start} format="ascii">{rows([np.ravel(values).tolist()])}</DataArray>'
        parts = packed(np.array(values, np.dtype(type_name.lower()).newbyteorder(order)).tobytes())
        content = b"".join(parts if layout == "raw" else map(base64.b64encode, parts))
        if layout == "binary":
            return f'{start} format="binary">\n{content.decode()}\n</DataArray>'
        appended.extend(content)
        return f'{start} format="appended" offset="{len(appended) - len(content)}"/>'

    piece = (
        f'<Piece NumberOfPoints="{len(vertices)}" NumberOfPolys="{len(faces)}" '
        f'NumberOfLines="{len(lines)}"><Points>{array("Points", vertices, "Float64")}</Points>'
    )
    for name, cells in (("Polys", faces), ("Lines", lines)):
        if cells:
            piece += f"<{name}>{array('connectivity', flat(cells), 'Int32')}"
            piece += f"{array('offsets', np.cumsum(list(map(len, cells))), 'Int32')}</{name}>"
    data = (
        f'<?xml version="1.0"?>\n<VTKFile type="PolyData" header_type="UInt64" '
        f'byte_order="{"Big" if order == ">" else "Little"}Endian"'
        + (f' compressor="vtk{compressor}DataCompressor"' if compressor else "")
        + f"><PolyData>{f'{piece}</Piece>' * pieces}</PolyData>"
    ).encode()
    if appended:
        data += f'<AppendedData encoding="{layout}">\n_'.encode() + appended + b"\n</AppendedData>"
    return data + b"</VTKFile>\n"


def glb(vertices, indices, mode=4, **changes):
    positions, order = vertices.astype("<f4").tobytes(), np.array(indices, "<u4").tobytes()
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "mode": mode}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": len(vertices), "type": "VEC3"},
            {"bufferView": 1, "componentType": 5125, "count": len(order) // 4, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": len(positions)},
            {"buffer": 0, "byteOffset": len(positions), "byteLength": len(order)},
        ],
        "buffers": [{"byteLength": len(positions + order)}],
    }
    text = json.dumps(document | changes).encode()
    chunks = ((b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", positions + order))
    body = b"".join(struct.pack("<I", len(chunk)) + name + chunk for name, chunk in chunks)
    return b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body


def pcd(vertices, encoding="ascii"):
    header = (
        "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
        f"WIDTH {len(vertices)}\nHEIGHT 1\nPOINTS {len(vertices)}\nDATA {encoding}\n"
    ).encode()
    if encoding == "ascii":
        return header + rows(vertices).encode()
    if encoding == "binary":
        return header + vertices.astype("<f4").tobytes()
    content = vertices.T.astype("<f4").tobytes()
    runs = (content[at : at + 32] for at in range(0, len(content), 32))
    literals = b"".join(bytes([len(run) - 1]) + run for run in runs)
    return header + struct.pack("<II", len(literals), len(content)) + literals


def swc(vertices, lines):
    parents = {line[at]: line[at - 1] + 1 for line in lines for at in range(1, len(line))}
    nodes = [[at + 1, 2, *xyz, 1, parents.get(at, -1)] for at, xyz in enumerate(vertices.tolist())]
    return rows(nodes).encode()


def polyline(vertices, lines):
    return "\n".join(rows(vertices[line]) for line in lines).encode()


def streamlines(vertices, lines, suffix):
    from nibabel import streamlines as formats

    fibres = formats.Tractogram([vertices[line] for line in lines], affine_to_rasmm=np.eye(4))
    file = io.BytesIO()
    (formats.TrkFile if suffix == ".trk" else formats.TckFile)(fibres).save(file)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def surface_files(vertices, faces):
    """File name -> bytes, for one triangle mesh in every encoding."""
    return _common_files(vertices, faces=faces) | {
        "text.off": off(vertices, faces),
        "text.stl": stl(vertices, faces),
        "binary.stl": stl(vertices, faces, binary=True),
        "binary.glb": glb(vertices, faces),
        "zlib.npz": npz(vertices=vertices, cells=faces),
    }


def curve_files(vertices, lines):
    edges = [line[at : at + 2] for line in lines for at in range(len(line) - 1)]
    return _common_files(vertices, lines=lines) | {
        "binary.glb": glb(vertices, edges, mode=1),
        "text.swc": swc(vertices, lines),
        "text.polyline": polyline(vertices, lines),
        "binary.trk": streamlines(vertices, lines, ".trk"),
        "binary.tck": streamlines(vertices, lines, ".tck"),
        "zlib.npz": npz(vertices=vertices, cells=edges),
    }


def point_files(vertices):
    return _common_files(vertices) | {
        "text.off": off(vertices),
        "binary.glb": glb(vertices, range(len(vertices)), mode=0),
        "text.xyz": rows(vertices).encode(),
        "text.pts": f"{len(vertices)}\n{rows(vertices)}".encode(),
        "text.txt": rows(vertices).encode(),
        "text.csv": f"x,y,z\n{rows(vertices, between=',')}".encode(),
        "text.tsv": rows(vertices, between="\t").encode(),
        "text.pcd": pcd(vertices),
        "binary.pcd": pcd(vertices, "binary"),
        "lzf.pcd": pcd(vertices, "binary_compressed"),
        "binary.npy": npy(vertices),
        "zlib.npz": npz(vertices=vertices),
    }


def _common_files(vertices, **cells):
    return {
        "text.obj": obj(vertices, **cells),
        "text.ply": ply(vertices, **cells),
        "binary.ply": ply(vertices, **cells, encoding="binary_little_endian"),
        "big-endian.ply": ply(vertices, **cells, encoding="binary_big_endian"),
        "text.vtk": vtk(vertices, **cells),
        "binary.vtk": vtk(vertices, **cells, binary=True),
        "offsets.vtk": vtk(vertices, **cells, binary=True, offsets=True),
        "text.vtp": vtp(vertices, **cells),
        "raw.vtp": vtp(vertices, **cells, layout="raw", order=">"),
        "zlib.vtp": vtp(vertices, **cells, layout="base64", compressor="ZLib"),
    }
