"""Where a result goes, and in which format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kdcli.errors import KdcliError, require
from kdcli.output.atomic import check_writable, is_stream, is_terminal

_EXTENSIONS = {f".{name}": name for name in ("csv", "tsv", "json", "npy", "npz")}
_EXTENSIONS |= {".phy": "phylip", ".phylip": "phylip"}
# These promise no format, so they get what a pipe would.
_NEUTRAL_EXTENSIONS = ("", ".txt", ".out", ".dat", ".tmp")
_BINARY = ("npy", "condensed", "npz")
_UNLABELLED = ("npy", "condensed")


@dataclass(frozen=True)
class Destination:
    path: Path | None  # None is stdout
    format: str

    @classmethod
    def choose(
        cls, output: Path | None, format_name: str | None, formats: Sequence[str]
    ) -> "Destination":
        """Resolve -o and --format, and refuse a place that cannot be written.

        `formats` are those that the command offers; the first is what a pipe gets.
        """
        path = None if output is None or str(output) == "-" else output
        chosen = cls(path, format_name or _implied_format(path, formats))
        if chosen.format in _BINARY and chosen.is_terminal:
            raise KdcliError(f"{chosen.format} is a binary format; name a file with -o, or pipe it")
        for file in (path, *chosen.label_files):
            check_writable(file)
        return chosen

    @property
    def is_terminal(self) -> bool:
        return is_terminal(self.path)

    @property
    def label_files(self) -> list[Path]:
        """For the rows and the columns, in a format with no room for labels."""
        if self.path is None or self.format not in _UNLABELLED or is_stream(self.path):
            return []
        name = self.path.stem if self.path.suffix.lower() == ".npy" else self.path.name
        return [self.path.parent / f"{name}.{role}.txt" for role in ("labels", "columns")]


def check_plot(path: Path) -> None:
    """Refuse, before any work is done, a plot that could not be saved."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise KdcliError(f"{path}: a plot's name must end in .png, .svg or .pdf")
    for module in ("scipy", "matplotlib"):
        require(module, "plot", "--plot")
    check_writable(path)


def _implied_format(path: Path | None, formats: Sequence[str]) -> str:
    if is_terminal(path):
        return "table" if "table" in formats or "text" in formats else formats[0]
    extension = path.suffix.lower() if path else ""
    if _EXTENSIONS.get(extension) in formats:
        return _EXTENSIONS[extension]
    if extension in _NEUTRAL_EXTENSIONS or is_stream(path):
        return formats[0]
    offered = ", ".join(known for known, name in _EXTENSIONS.items() if name in formats)
    raise KdcliError(
        f"{path}: this command does not write {extension} files; "
        f"end the name in one of {offered or '.txt'}, or give --format"
    )
