"""How often `groups` finds what is not there, and what is, in simulated studies of outlines.

python benchmarks/rates.py [DRAWS [WORD]] runs every design, or those whose names hold the word.
"""

import sys

import numpy as np
from common import header, row

# isort: split
from designs import OPTIONS, allometry, along_age, noise, outlines, repeated_scans, two_groups

import kdcli


def means(test):
    return test.p_value


def spreads(test):
    return test.dispersion.p_value


def places(test):
    return test.witness.p_value.min()


def novelty(random):
    members, query = np.split(noise(random, 40), [39])
    return kdcli.nearest(outlines(members), outlines(query), labels=np.arange(39) % 2, **OPTIONS)


# Each design's name, one draw of it, and the p-value to read.
DESIGNS = [
    ("20 and 20", lambda r: two_groups(r, (20, 20)), means),
    ("30 and 10, with 1.5 times the spread", lambda r: two_groups(r, (30, 10), 1.5), means),
    ("40 and 8, with twice the spread", lambda r: two_groups(r, (40, 8), 2), means),
    ("40 and 8, with half the spread", lambda r: two_groups(r, (40, 8), 0.5), means),
    ("30 subjects, and 5 scanned twice", lambda r: repeated_scans(r, (30, 5), 2), means),
    ("30 subjects, and 3 scanned four times", lambda r: repeated_scans(r, (30, 3), 4), means),
    ("5 subjects, and 30 scanned twice", lambda r: repeated_scans(r, (5, 30), 2), means),
    ("One allometry, not allowed for", allometry, means),
    ("One allometry, with --adjust size", lambda r: allometry(r, adjust="size"), means),
    (
        "The same for 30 and 10, with 1.5 times the spread",
        lambda r: allometry(r, (30, 10), 1.5, adjust="size"),
        means,
    ),
    ("--along a number that changes only the spread", along_age, means),
    ("Dispersion, 20 and 20 with far means", lambda r: two_groups(r, (20, 20), bump=0.4), spreads),
    ("Dispersion, 30 and 10 with far means", lambda r: two_groups(r, (30, 10), bump=0.4), spreads),
    ("Dispersion, 6 and 6 with far means", lambda r: two_groups(r, (6, 6), bump=0.4), spreads),
    (
        "Map, 20 and 20 with twice the spread",
        lambda r: two_groups(r, (20, 20), 2, witness=True),
        places,
    ),
    (
        "Map, 30 and 10 with 1.5 times the spread",
        lambda r: two_groups(r, (30, 10), 1.5, witness=True),
        places,
    ),
    (
        "Map, one allometry, with --adjust size",
        lambda r: allometry(r, adjust="size", witness=True),
        places,
    ),
    ("A query like the members is novel", novelty, lambda found: found.novelty_p[0]),
    ("Power, 20 and 20 with a bump", lambda r: two_groups(r, (20, 20), bump=0.05), means),
    ("Power, 5 subjects and 30 scanned twice", lambda r: repeated_scans(r, (5, 30), 2, 0.1), means),
    (
        "Power of dispersion, 20 and 20 with 1.2 times the spread",
        lambda r: two_groups(r, (20, 20), 1.2),
        spreads,
    ),
    (
        "Power of the map, 20 and 20 with a bump",
        lambda r: two_groups(r, (20, 20), bump=0.05, witness=True),
        places,
    ),
]

if __name__ == "__main__":
    draws, word = int(sys.argv[1]) if sys.argv[1:] else 1000, "".join(sys.argv[2:])
    header("Design", "p ≤ 0.05")
    for name, draw, p_value in DESIGNS:
        if word in name:
            p_values = np.array([p_value(draw(np.random.default_rng(n))) for n in range(draws)])
            row(name, f"{(p_values <= 0.05).mean():.1%}")
