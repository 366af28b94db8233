"""Pictures of results. They need the `plot` extra, which is loaded only to draw."""

from kdcli.output.plots.figure import check_plot
from kdcli.output.plots.heat import heat_map
from kdcli.output.plots.scatter import shape_map
from kdcli.output.plots.witness import witness_plot

__all__ = ["check_plot", "heat_map", "shape_map", "witness_plot"]
