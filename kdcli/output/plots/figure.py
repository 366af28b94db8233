"""A figure that is saved whole or not at all, without pyplot's global state."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from kdcli import __version__
from kdcli.files.names import split_label
from kdcli.files.own_outputs import PLOT_MAKER
from kdcli.output.atomic import open_outputs
from kdcli.output.text import printable, shortened

LONGEST_LABEL = 36
_TITLE_LETTERS_PER_INCH = 12

# Without a date, the same result gives the same file.
_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": f"{PLOT_MAKER} {__version__}"},
    "svg": {"Creator": f"{PLOT_MAKER} {__version__}", "Date": None},
    "pdf": {"Creator": f"{PLOT_MAKER} {__version__}", "CreationDate": None},
}
_STYLE: dict[Any, Any] = {
    # A file named $x$.ply is not a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "kdcli",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "savefig.dpi": "figure",
    "savefig.bbox": "standard",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


@contextmanager
def new_figure(
    path: Path, inches: tuple[float, float], title: str, **options: Any
) -> Iterator[Figure]:
    """A figure to draw on, which is saved to `path` when the block ends."""
    file_format = path.suffix[1:].lower()
    with rc_context(_STYLE), warnings.catch_warnings():
        # A label in a script that the font lacks shows as boxes, which says as much.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(inches, **{"layout": "constrained", "dpi": 200, **options})
        FigureCanvasAgg(figure)
        # matplotlib's own wrapping reads dollar signs as a formula, whatever the style says.
        figure.suptitle(textwrap.fill(printable(title), int(_TITLE_LETTERS_PER_INCH * inches[0])))
        yield figure
        # matplotlib would draw everything once more, only to find the margins that it can trim.
        box = fix_layout(figure).padded(0.1) if options.get("layout", True) else None
        with open_outputs(path) as [stream]:
            metadata = _METADATA[file_format]
            figure.savefig(stream, format=file_format, metadata=metadata, bbox_inches=box)


def fix_layout(figure: Figure) -> Any:
    """Give everything its final place. Returns the box that holds it all."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    return figure.get_tightbbox()


def plain_label(label: str, length: int = LONGEST_LABEL) -> str:
    """A shape's name in a figure, without its file's extension."""
    stem, _, part = split_label(label)
    return shortened(f"{stem}:{part}" if part else stem, length)
