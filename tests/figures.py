"""Shapes with known structure, for tests and benchmarks."""

import numpy as np
import trimesh

from kdcli import Shape


def cube(subdivisions=0, extents=(1, 1, 1)):
    mesh = trimesh.creation.box(extents)
    vertices, faces = mesh.vertices, mesh.faces
    for _ in range(subdivisions):
        vertices, faces = trimesh.remesh.subdivide(vertices, faces)
    return Shape(vertices, faces)


def sphere(subdivisions=2):
    mesh = trimesh.creation.icosphere(subdivisions)
    return Shape(mesh.vertices, mesh.faces)


def _bumpy(directions, seed):
    random = np.random.default_rng(seed)
    waves = np.sin(directions @ random.normal(0, 2, (3, 6)) + random.uniform(0, 6, 6))
    return directions * (1 + 0.05 * waves.sum(axis=1, keepdims=True)) * [1.15, 1, 0.85]


def blob(faces, seed):
    """A closed, outward, lumpy surface of about this many faces, of even size."""
    side = max(round((faces / 20) ** 0.5), 1)
    base = trimesh.creation.icosahedron()
    i, j = np.nonzero(np.add.outer(np.arange(side + 1), np.arange(side + 1)) <= side)
    index = np.full((side + 2, side + 2), -1)
    index[i, j] = np.arange(len(i))
    up = np.stack([index[i, j], index[i + 1, j], index[i, j + 1]], axis=1)
    down = np.stack([index[i + 1, j], index[i + 1, j + 1], index[i, j + 1]], axis=1)
    patch = np.vstack([up, down])
    patch = patch[(patch >= 0).all(axis=1)]
    # Whole-number shares of the corners name a point exactly, so the seams weld.
    shares = np.stack([side - i - j, i, j], axis=1)
    keys = shares @ np.random.default_rng(0).integers(1 << 40, size=12)[base.faces].T
    _, first, numbers = np.unique(keys.T.ravel(), return_index=True, return_inverse=True)
    order = first.argsort()
    points = (shares @ base.vertices[base.faces]).reshape(-1, 3)[first[order]]
    cells = order.argsort()[numbers][(patch + len(i) * np.arange(20)[:, None, None]).reshape(-1, 3)]
    return Shape(_bumpy(points / np.linalg.norm(points, axis=1, keepdims=True), seed), cells)


def surface_cloud(count, seed):
    directions = np.random.default_rng(seed + 1000).normal(size=(count, 3))
    return Shape(_bumpy(directions / np.linalg.norm(directions, axis=1, keepdims=True), seed))


def polyline(points, closed=False):
    ends = np.arange(len(points) + closed) % len(points)
    return Shape(points, np.stack([ends[:-1], ends[1:]], axis=1))


def outline(count, seed):
    """A closed anticlockwise curve in the plane."""
    random, angles = np.random.default_rng(seed), 2 * np.pi * np.arange(count) / count
    waves = np.cos(np.outer(angles, [2, 3, 4, 5]) + random.uniform(0, 6, 4))
    radii = 1 + waves @ random.uniform(0.03, 0.15, 4)
    return polyline(np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1), True)


def random_simplices(random, dimension, order, count, size=0.3):
    """Loose cells with signed weights; order 0 gives points with normals."""
    centres = random.uniform(-1, 1, (count, 1, dimension))
    weights = random.normal(1, 1, count)
    if not order:
        return Shape(centres[:, 0], None, weights, normals=random.normal(size=(count, dimension)))
    vertices = centres + size * random.uniform(-1, 1, (count, order + 1, dimension))
    cells = np.arange(count * (order + 1)).reshape(count, -1)
    return Shape(vertices.reshape(-1, dimension), cells, weights)


def rotation(random, dimension):
    matrix, triangle = np.linalg.qr(random.normal(size=(dimension, dimension)))
    matrix *= np.sign(triangle.diagonal())
    matrix[:, 0] *= np.sign(np.linalg.det(matrix))
    return matrix


def moved(shape, turn=None, shift=0.0, scale=1.0):
    turn = np.eye(shape.dimension) if turn is None else turn
    normals = None if shape.normals is None else shape.normals @ turn.T
    vertices = scale * shape.vertices @ turn.T + shift
    return Shape(vertices, shape.cells, shape.weights, normals=normals)


def reversed_cells(shape, chosen=slice(None)):
    cells = shape.cells.copy()
    cells[chosen, :2] = cells[chosen, 1::-1]
    return Shape(shape.vertices, cells, shape.weights)


def save(path, shape):
    """As OBJ or binary PLY."""
    points = np.pad(shape.vertices, ((0, 0), (0, 3 - shape.dimension)))
    if path.suffix == ".ply":
        trimesh.Trimesh(points, shape.cells, process=False).export(path)
        return path
    lines = [f"v {x!r} {y!r} {z!r}" for x, y, z in points.tolist()]
    if shape.cells is not None:
        word = "l" if shape.order == 1 else "f"
        lines += [" ".join([word, *map(str, cell)]) for cell in (shape.cells + 1).tolist()]
    path.write_text("\n".join(lines) + "\n")
    return path
