"""The radial Fourier transform against closed forms."""

import numpy as np
import pytest
from scipy import special

from kdcli.definiteness.spectrum import LARGEST_PHASE, WAVE_ERROR, radial_wave, spectra
from kdcli.definiteness.survey import survey_of
from kdcli.kernels.catalogue import find_kernel


def bessel_wave(d, t):
    return special.gamma(d / 2) * (2 / t) ** (d / 2 - 1) * special.jv(d / 2 - 1, t)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 7, 16, 64])
def test_the_radial_wave_is_a_bessel_function(d):
    t = np.linspace(0.01, LARGEST_PHASE, 5003)
    assert np.abs(radial_wave(d, t) - bessel_wave(d, t)).max() < WAVE_ERROR


CLOSED_FORMS = {
    "gaussian": lambda d, w: np.exp(-(w**2) / 4),
    "laplacian": lambda d, w: (1 + w**2) ** (-(d + 1) / 2),
    "r < pi": lambda d, w: bessel_wave(d + 2, np.pi * w),
    "sqrt(max(0,1-r**2))": lambda d, w: bessel_wave(d + 3, w),
}


@pytest.mark.parametrize("text", CLOSED_FORMS)
def test_spectra_are_within_their_stated_error(text):
    for spectrum in spectra(survey_of(find_kernel(text)), [1, 2, 3, 6]):
        if spectrum.window is None:
            expected = CLOSED_FORMS[text](spectrum.dimension, spectrum.frequencies[1:])
            assert np.abs(spectrum.values[1:] - expected).max() <= spectrum.error < 1e-8
        else:
            assert (text, spectrum.dimension) == ("laplacian", 6)


def test_a_window_turns_a_wave_into_two_gaussians():
    (spectrum,) = spectra(survey_of(find_kernel("cos(r)")), [1])
    w, width = spectrum.frequencies, spectrum.window
    expected = np.exp(-(((w - 1) * width / 2) ** 2)) + np.exp(-(((w + 1) * width / 2) ** 2))
    assert np.abs(spectrum.values - expected / expected.max()).max() <= spectrum.error


def test_jumps_are_located():
    profile = survey_of(find_kernel("exp(-r) + (r < e) + 0.001*(r < pi)"))
    np.testing.assert_allclose(profile.jump_radii(), [np.e, np.pi], rtol=1e-8)
