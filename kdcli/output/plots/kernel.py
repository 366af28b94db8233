"""A kernel's profile beside its spectrum, with the negative part marked."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from kdcli.definiteness.check import KernelReport
from kdcli.definiteness.spectrum import Spectrum
from kdcli.output.plots.figure import new_figure
from kdcli.output.text import shortened

_SCALES_SHOWN = 5
_FAINTEST_SHOWN = 1e-6
_PLAIN_TO_SEE = 0.05


def plot_kernel(path: Path, report: KernelReport) -> None:
    verdict = "conditionally definite" if report.conditional else report.verdict
    title = f"{shortened(report.kernel.name, 70)} in {report.dimension}-D: {verdict}"
    with new_figure(path, (9, 3.6), title, dpi=150) as figure:
        left, right = figure.subplots(1, 2)
        _draw_profile(left, report)
        if report.spectrum:
            _draw_spectrum(right, report.spectrum)
        else:
            right.set_axis_off()
            right.text(0.5, 0.5, "This kernel has no finite spectrum to draw.", ha="center")


def _draw_profile(axes: Axes, report: KernelReport) -> None:
    scale = report.survey.scale if report.kernel.has_sigma else 1.0
    end = np.clip(2 * (report.rises_at or 0), _SCALES_SHOWN * scale, 4 * _SCALES_SHOWN * scale)
    r = np.linspace(0, end, 2001)
    axes.axhline(0, color="0.7", linewidth=0.6)
    axes.plot(r, report.kernel.profile(r))
    label = "r = distance / σ" if report.kernel.has_sigma else "r = distance"
    axes.set(title="Profile", xlabel=label, ylabel="K(r)")


def _draw_spectrum(axes: Axes, spectrum: Spectrum) -> None:
    dip = spectrum.dip
    # The axis is logarithmic down to a floor, so that a faint dip still shows.
    floor = max(min(dip.depth / 10, 0.01) if dip else _FAINTEST_SHOWN, spectrum.error)
    floor = 10 ** np.floor(np.log10(floor))
    frequencies, values = spectrum.frequencies, spectrum.values
    visible = frequencies[np.abs(values) > floor / 10]
    end = min(visible.max(initial=frequencies[8]) * 1.2, 4 * dip.high if dip else np.inf)
    frequencies, values = frequencies[frequencies <= end], values[frequencies <= end]
    axes.axhline(0, color="0.7", linewidth=0.6)
    axes.plot(frequencies, values)
    if dip:
        negative = (values < -spectrum.error).tolist()
        label = f"negative: down to {dip.depth:.2g} of the peak"
        axes.fill_between(frequencies, values, where=negative, color="tab:red", label=label)
        axes.legend(frameon=False)
    label = "share of the peak"
    if not dip or dip.depth < _PLAIN_TO_SEE:
        axes.set_yscale("symlog", linthresh=floor)
        axes.yaxis.set_major_formatter("{x:g}")
        label += f" (linear within ±{floor:g})"
    window = f", windowed by exp(-(r/{spectrum.window:.3g})²)" if spectrum.window else ""
    axes.set(
        title=f"Spectrum in {spectrum.dimension}-D{window}",
        xlabel="ω, in radians per σ",
        ylabel=label,
    )
