"""What shapes are called: their labels, the stems that match them up, and files named after them.

A label is a file's path below the folder that a run's files share, and then any `:PART`.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from unicodedata import normalize

from kdcli.formats.catalogue import GZIP, ending_of, format_of

_DIGITS = re.compile(r"([0-9]+)")
_NOT_ON_WINDOWS = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]$')
# A directory's listing passes over hidden files, and Windows keeps some names for devices.
_HIDDEN_OR_DEVICE = re.compile(r"\.|~\$|$|(con|prn|aux|nul|com\d|lpt\d)($|\.)", re.IGNORECASE)


def labels_for(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    """Each path below the folder that they all share, with forward slashes."""
    parts = [os.path.abspath(path).split(os.sep) for path in paths]
    levels = zip(*(names[:-1] for names in parts), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(names[shared:]) for names in parts]


def natural_key(name: str) -> tuple[list[str | int], str]:
    """scan2 before scan10, and capitals among the other letters."""
    pieces = _DIGITS.split(name.casefold())
    # Digits sort after the dot, so that scan.obj comes before scan2.obj.
    return [int(piece) if at % 2 else piece + "0" for at, piece in enumerate(pieces)], name


def split_label(label: str) -> tuple[str, str, str]:
    """The stem, the ending and the part: ("a", ".nii", "7") for a.nii.gz:7.

    A name that has no format's ending is all stem, since it may hold dots of its own.
    """
    for end in (*(colon.start() for colon in re.finditer(":", label)), len(label)):
        if format_of(label[:end], "mask"):
            # The ending of lh.orig takes in the "lh", which is still a part of the stem.
            ending = "." + ending_of(label[:end]).partition(".")[2]
            stop = len(label[:end].lower().removesuffix(GZIP)) - len(ending)
            return label[:stop], ending, label[end + 1 :]
    return label, "", ""


def stem_of(label: str, with_ending: bool = False) -> str:
    """As files are named after it: "a_7" for a.tps:7, or `with_ending` "a_tps_7"."""
    # macOS and Linux may spell one accented name in two ways.
    stem, ending, part = split_label(normalize("NFC", label))
    *folders, name = stem.split("/")
    name = "_".join(filter(None, [name, ending[1:].replace(".", "_") * with_ending, part]))
    return "/".join(map(safe_name, [*folders, name]))


def safe_name(text: str) -> str:
    """One name for a file or a folder, which is visible and allowed on every system."""
    name = _NOT_ON_WINDOWS.sub("_", text)
    return f"_{name}" if _HIDDEN_OR_DEVICE.match(name) else name


def shared_stems(labels: Sequence[str]) -> set[str]:
    """Those that several files have, as lh.white and lh.pial do. Such files keep their endings."""
    stems = [stem_of(label) for label in labels]
    counts = Counter(map(str.casefold, stems))
    return {stem for stem in stems if counts[stem.casefold()] > 1}


def file_names(labels: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """scans/a.stl becomes scans/a.ply, or beside an a.off, scans/a_stl.ply."""
    shared, names = shared_stems(labels), []
    for label, suffix in zip(labels, suffixes, strict=True):
        with_ending = stem_of(label) in shared and split_label(label)[1] != suffix
        names.append(stem_of(label, with_ending) + suffix)
    return numbered_apart(names)


def numbered_apart(names: Sequence[str]) -> list[str]:
    """A name that repeats, even in other capitals, gets a number before its extension."""
    taken: dict[str, str] = {}
    for wanted in names:
        name, number = wanted, 1
        while name.casefold() in taken:
            number += 1
            name = f"_{number}".join(os.path.splitext(wanted))
        taken[name.casefold()] = name
    return list(taken.values())
