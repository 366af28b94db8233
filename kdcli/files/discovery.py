"""From the paths that a user names to the shape files that they mean."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from kdcli.errors import KdcliError
from kdcli.files.names import natural_key
from kdcli.files.own_outputs import CARRIED, MATRIX, PAIRS, SPECIMENS, USABLE, earlier_output
from kdcli.files.run_files import Identity, identity, run_files
from kdcli.formats.catalogue import READERS, ending_of, format_of, is_other_json
from kdcli.formats.opening import decode, naming
from kdcli.runtime.progress import note

# Materials, textures, and the voxels of a .mhd file.
COMPANIONS = {".mtl", ".png", ".jpg", ".jpeg", ".tga", ".bmp", ".tif", ".tiff", ".dds"}
COMPANIONS |= {".raw", ".zraw"}
# What zip files from a Mac and Windows's own file manager leave in a folder.
_LITTER = {"__macosx", "thumbs.db", "desktop.ini"}
# Stands in a folder while its files are being replaced, and lists them.
UNFINISHED = ".kdcli-unfinished-"


def find_files(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    recursive: bool = False,
    glob: str | Sequence[str] = (),
    kind: str | None = None,
) -> list[Path]:
    """The shape files that some paths stand for, in the order of a matrix's rows.

    Parameters
    ----------
    paths : path, or list of paths
        Files keep their order, and each directory gives its shapes in natural order.
    recursive : bool
        Look in subdirectories too.
    glob : pattern, or list of patterns
        Take only the files of a directory that match.
    kind : str, optional
        With "mask", images are shapes and not textures.

    Returns
    -------
    list of Path

    Examples
    --------
    >>> [path.name for path in kdcli.find_files("sample_data/solids", glob="knot*.obj")]
    ['knot_1.obj', 'knot_3.obj']
    """
    given = [*map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths)]
    glob = [glob] if isinstance(glob, str) else glob
    outputs = run_files().outputs
    files: list[Path] = []
    named: list[Path] = []
    companions = {path for path in given if _is_companion(path, kind)}
    for path in given:
        if os.path.isdir(path):
            files += _shapes_in(path, recursive, glob, kind)
        elif path in companions and len(companions) < len(given):  # The shell's * matched it.
            note(f"skipped {path}: a material, a texture or other data{_mask_hint([path.name])}")
        # Shapes and embeddings can be inputs, so to skip and then replace one could lose it.
        elif outputs and identity(path) in outputs and earlier_output(path) not in (None, *USABLE):
            note(f"skipped {path}: {earlier_output(path)} from an earlier run")
        elif ending_of(path) in (".csv", ".tsv") and earlier_output(path) in (MATRIX, PAIRS):
            raise KdcliError(
                f"{path}: this holds distances, and the command needs the shapes; give it their "
                "folder, or an .npz from `kdcli embed`"
            )
        else:
            named.append(path)
            files.append(path)
    _check_finished(named)
    run_files().will_read(files)
    return files


def read_path_list(file: str | os.PathLike[str]) -> list[Path]:
    """A path to a line; `-` is standard input. Relative paths start at the working directory."""
    from_stdin = os.fspath(file) == "-"
    with naming("standard input" if from_stdin else file):
        data = sys.stdin.buffer.read() if from_stdin else Path(file).read_bytes()
        paths = []
        for line in decode(data, errors="surrogateescape").split("\n"):
            if os.path.lexists(line):
                paths.append(Path(line))
            elif (name := line.strip()) and not name.startswith("#"):
                paths.append(Path(name.strip('"')))  # Windows's "Copy as path" adds quotes.
        if not paths:
            raise KdcliError("it lists no paths; give one on each line")
    return paths


def _shapes_in(folder: Path, recursive: bool, glob: Sequence[str], kind: str | None) -> list[Path]:
    shapes: list[Path] = []
    results: dict[Path, str] = {}
    passed_over: set[str] = set()
    run, listing = run_files(), list(walk(folder, "", recursive, set()))
    run.will_read((), neighbours=(path for path, _ in listing))
    _check_finished([path for path, _ in listing], whole_folders=True)
    # The shell creates `> shapes/d.csv` before the directory is listed.
    not_shapes = {*run.tables, identity(1), identity(2)} - {None}
    for path, below in listing:
        if glob and not any(_matches(below, pattern) for pattern in glob):
            continue
        if not format_of(below, kind) or is_other_json(path):
            passed_over.add(ending_of(below) or path.name)
        elif (own := identity(path)) in not_shapes or (
            own in run.outputs and not os.path.getsize(path)
        ):
            continue
        elif (what := earlier_output(path)) and what not in SPECIMENS:
            results[path] = what
        else:
            shapes.append(path)
    # With no shapes beside them, these are what the directory is for.
    for wanted in USABLE:
        shapes = shapes or [path for path, what in results.items() if what == wanted]
    # Carried landmarks belong beside their shapes, so passing over them is no news.
    for path in sorted(path for path in results.keys() - shapes if results[path] != CARRIED):
        note(f"skipped {path}: {results[path]} from an earlier run")
    if not shapes:
        if glob:
            raise KdcliError(f"{folder}: no shape file matches {' or '.join(glob)}; check `--glob`")
        if not recursive and any(path.is_dir() for path in folder.glob("[!.]*")):
            raise KdcliError(f"{folder}: it holds no shape files; `-r` looks in its subdirectories")
        hint = _mask_hint(passed_over) or f"; kdcli reads {', '.join(READERS)}"
        if kind == "mask" and passed_over & {".jpg", ".jpeg"}:
            hint = "; JPEG blurs a mask, so threshold the images and save them as PNG"
        raise KdcliError(f"{folder}: it holds no shape files{hint}")
    if unknown := sorted(passed_over - COMPANIONS - {".svg", ".pdf"}):
        note(f"{folder}: skipped files that are not in a shape format: {' '.join(unknown[:8])}")
    return shapes


def _is_companion(path: Path, kind: str | None) -> bool:
    return ending_of(path) in COMPANIONS and not format_of(path, kind) and os.path.isfile(path)


def _check_finished(files: Sequence[Path], whole_folders: bool = False) -> None:
    """Stop if a run was killed while it moved its files in, which leaves old ones among new."""
    for folder in dict.fromkeys(map(os.path.dirname, files)):
        for sign in Path(folder).glob(f"{UNFINISHED}*"):
            with suppress(FileNotFoundError):  # That run may be going on, and just have finished.
                names = set(map(os.fsdecode, sign.read_bytes().split(b"/")))
                if whole_folders or any(file.name in names for file in files):
                    raise KdcliError(
                        f"{sign.parent}: a run was killed while it wrote here, so the folder is "
                        "half written; run that command again, or delete the folder"
                    )


def _mask_hint(names: Iterable[str]) -> str:
    images = any(
        format_of(f"a{name}", "mask") for name in names if ending_of(f"a{name}") != ".json"
    )
    return "; `--kind mask` takes images as label maps" * images


def walk(
    folder: Path, prefix: str, recursive: bool, visited: set[Identity | None]
) -> Iterator[tuple[Path, str]]:
    """Each visible file, with its path below the top folder."""
    visited.add(identity(folder))  # A link may lead back up.
    with naming(folder), os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: natural_key(entry.name))
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name.lower() in _LITTER:
            continue
        path = folder / entry.name
        if entry.is_file(follow_symlinks=False) or os.path.isfile(path) or not os.path.exists(path):
            yield path, prefix + entry.name  # A broken link too, which `load` will report.
        elif recursive and os.path.isdir(path) and identity(path) not in visited:
            yield from walk(path, f"{prefix}{entry.name}/", recursive, visited)


def _matches(below: str, pattern: str) -> bool:
    """In any case. A pattern with a slash is held against the path, and others against the name."""
    below, pattern = below.casefold(), pattern.casefold().removeprefix("**/")
    if "/" in pattern:
        return fnmatchcase(below, pattern) or fnmatchcase(below, f"*/{pattern}")
    return fnmatchcase(below.rpartition("/")[2], pattern)
