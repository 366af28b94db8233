"""The results of `mean`."""

from pathlib import Path
from typing import Any

import numpy as np

from kdcli.analysis.mean import Mean
from kdcli.errors import KdcliError
from kdcli.files.own_outputs import SHAPE_SUFFIXES
from kdcli.output.archives import archive_bytes
from kdcli.output.destination import Destination
from kdcli.output.records import write_records
from kdcli.output.shapes import encoded
from kdcli.output.text import records_of


def mean_bytes(path: Path, mean: Mean) -> bytes:
    """The exact mean for a name that ends in .npz, and otherwise its mesh."""
    if path.suffix.lower() not in SHAPE_SUFFIXES:
        return archive_bytes(mean.arrays())
    if mean.mesh is None:
        raise KdcliError(f"{path}: this mean has no mesh; make it with mesh=True, or use .npz")
    return encoded(path, mean.mesh)


def write_distances(destination: Destination, means: dict[Any, Mean]) -> None:
    records, groups = [], []
    for name, mean in means.items():
        medoid = np.arange(len(mean.labels)) == mean.distances.argmin()
        own = records_of(file=mean.labels, distance=mean.distances, medoid=medoid)
        groups.append({"members": own, "medoid": mean.medoid, "atoms": mean.shape.count})
        groups[-1] |= {"mesh_distance": mean.mesh_distance} if mean.mesh else {}
        if destination.format == "table":
            own = sorted(own, key=lambda record: record["distance"])
        records += own if name is None else [record | {"group": name} for record in own]
    named = [{"name": name, **each} for name, each in zip(means, groups, strict=True)]
    document = groups[0] if None in means else {"groups": named}
    write_records(destination, records, document, mean.settings)
