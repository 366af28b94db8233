"""Simulated studies of outlines whose truth is known, for the tests and benchmarks/rates.py."""

import figures
import numpy as np

import kdcli

ANGLES, ORDERS = np.linspace(-np.pi, np.pi, 32, endpoint=False), np.arange(2, 9)[:, None]
WAVES = 0.04 * np.vstack([wave(ORDERS * ANGLES) / ORDERS for wave in (np.cos, np.sin)])
BUMP = np.exp(-((ANGLES / 0.4) ** 2))
OPTIONS = {"sigma": 0.5, "tol": 1e-3, "threads": 1}


def noise(random, count):
    """Smooth random changes of the radius, a row for each shape."""
    return random.normal(size=(count, len(WAVES))) @ WAVES


def outlines(changes, sizes=1.0):
    radii = (1 + changes) * np.reshape(sizes, (-1, 1))
    circle = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
    return [figures.polyline(row[:, None] * circle, closed=True) for row in radii]


def two_groups(random, counts, spread=1.0, bump=0.0, **options):
    """The second group has `spread` times the first one's, and a bump of this height."""
    labels = np.repeat([0, 1], counts)[:, None]
    changes = noise(random, len(labels)) * spread**labels + bump * BUMP * labels
    return kdcli.groups(outlines(changes), labels[:, 0], **OPTIONS | options)


def repeated_scans(random, counts, scans, bump=0.0):
    """Each subject of the second group has this many scans, and the others one."""
    labels = np.repeat([0, 1], counts)
    subjects = np.repeat(np.arange(len(labels)), np.where(labels, scans, 1))
    changes = (noise(random, len(labels)) + bump * BUMP * labels[:, None])[subjects]
    changes += 0.3 * noise(random, len(subjects))
    return kdcli.groups(outlines(changes), labels[subjects], strata=subjects, **OPTIONS)


def allometry(random, counts=(20, 20), spread=1.0, **options):
    """Larger shapes are more oval in both groups, and the second is larger by one deviation."""
    labels = np.repeat([0, 1], counts)
    scores = random.normal(size=len(labels)) + labels
    changes = noise(random, len(labels)) * spread ** labels[:, None]
    changes += 0.025 * np.outer(scores, np.cos(2 * ANGLES))
    shapes = outlines(changes, np.exp(0.1 * scores))
    return kdcli.groups(shapes, labels, align="scale", **OPTIONS | options)


def along_age(random, count=30, **options):
    """Shapes vary more with age, which is skewed, but their mean does not change."""
    ages = random.exponential(size=count)
    changes = noise(random, count) * (1 + ages[:, None] / ages.max())
    return kdcli.groups(outlines(changes), along=ages, **OPTIONS | options)
