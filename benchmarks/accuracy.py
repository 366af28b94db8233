"""The share of the error promise that is used, for tol from 1e-2 to 1e-9 and every engine."""

import csv
from collections import defaultdict
from itertools import product

from common import DATA, header, main, row

# isort: split
import hard_cases
import reference

import kdcli

TOLS = [10.0**-n for n in range(2, 10)]
ENGINES = ("auto", "direct", "expansion")


def sweep(cases):
    shares, refused = defaultdict(list), defaultdict(list)
    for case in cases:
        truth = case.truth()
        for tol, engine in product(TOLS, ENGINES):
            if engine == "direct" and case.a.count > 5000:
                continue
            for share in hard_cases.shares_used(case, truth, tol, engine):
                if share is None:
                    refused[case.family, engine].append(tol)
                else:
                    shares[case.family, engine].append(share)
    header(
        "Cases",
        "Runs",
        *(f"Worst share, {e}" for e in ENGINES),
        "Coarsest tol refused, by each",
    )
    for family in dict.fromkeys(family for family, _ in shares):
        worst = (f"{max(shares[family, engine], default=0):.2g}" for engine in ENGINES)
        floors = (f"{max(refused[family, e]):g}" if refused[family, e] else "none" for e in ENGINES)
        row(
            family,
            sum(len(shares[family, engine]) for engine in ENGINES),
            *worst,
            ", ".join(floors),
        )


def real_cases():
    with open(DATA / "reference.csv") as file:
        for line in csv.DictReader(file):
            a, b = (kdcli.load(DATA / line[side]) for side in "ab")
            if a.order == 2 and line["as"] == "varifold":  # its reference takes minutes
                continue
            sigma, points = float(line["sigma"]), 4 if a.order == 2 else 14
            p, q = (reference.atoms(shape, line["as"], points) for shape in (a, b))
            truth = reference.gaussian_distance(p, q, sigma)
            settings = {"sigma": sigma, "representation": line["as"], "orient": "keep"}
            yield hard_cases.Case("real data", a, b, settings, lambda truth=truth: truth)


if __name__ == "__main__":
    main(
        points=lambda: sweep(hard_cases.point_cases()),
        cells=lambda: sweep(hard_cases.cell_cases()),
        mixtures=lambda: sweep(hard_cases.mixture_cases()),
        clumps=lambda: sweep(hard_cases.clump_cases()),
        real=lambda: sweep(real_cases()),
    )
