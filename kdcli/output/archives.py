"""Named arrays as an NPZ file."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kdcli import __version__
from kdcli.files.own_outputs import VERSION_KEY
from kdcli.output.atomic import check_writable, open_output


def write_archive(path: Path | None, arrays: Mapping[str, Any]) -> None:
    check_writable(path, sum(np.asarray(array).nbytes for array in arrays.values()))
    with open_output(path) as stream:
        np.savez(stream, **{**arrays, VERSION_KEY: __version__})


def archive_bytes(arrays: Mapping[str, Any]) -> bytes:
    np.savez(stream := io.BytesIO(), **{**arrays, VERSION_KEY: __version__})
    return stream.getvalue()
