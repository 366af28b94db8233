"""Imports point one way, so that each package can be read knowing only those below it."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

from support import ROOT, SAMPLES

LAYERS = [
    *("errors", "arrays", "runtime", "shapes", "formats", "files", "kernels"),
    *("settings", "engines", "definiteness", "alignment", "prepare", "measure", "fitting"),
    *("embedding", "analysis", "output", "api", "cli"),
]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "kdcli").rglob("*.py")
    if path.parent != ROOT / "kdcli" or not path.name.startswith("__")
}


def imports_of(module):
    """Those inside functions, and those for type checkers, too."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{each.name}" for each in node.names):
                yield name if name in MODULES else node.module


def test_imports_point_down_the_layers():
    for module in MODULES:
        own = module.split(".")[1]
        for top, *rest in (name.split(".") for name in imports_of(module)):
            assert top not in ("click", "rich") or own in ("cli", "output"), module
            if top == "kdcli" and rest:
                assert LAYERS.index(rest[0]) <= LAYERS.index(own), module


def test_there_is_no_circle_of_imports():
    graph = {module: MODULES.keys() & imports_of(module) for module in MODULES}
    assert len([*TopologicalSorter(graph).static_order()]) == len(MODULES)


def test_groups_takes_shapes_to_their_matrix_without_the_embeddings():
    line = ["groups", str(SAMPLES / "outlines"), "--labels", str(SAMPLES / "labels/outlines.csv")]
    script = (
        f"import sys; from kdcli.cli.main import run; assert run({line!r}) == 0\n"
        "assert not [name for name in sys.modules if name.startswith('kdcli.embedding')]"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
