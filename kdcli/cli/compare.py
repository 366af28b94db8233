"""kdcli compare"""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kdcli.cli import options
from kdcli.cli.base import INPUT, OUTPUT, SHEET, option
from kdcli.cli.running import Run, subcommand
from kdcli.errors import KdcliError, listed
from kdcli.output.text import fields_of
from kdcli.runtime.progress import note

if TYPE_CHECKING:
    from kdcli.analysis.scoring import Pair
    from kdcli.output.comparisons import Row


@subcommand(
    "compare",
    click.Argument(["a"], type=INPUT, required=False),
    click.Argument(["b"], type=INPUT, required=False),
    *options.settings(*options.MEASURING, sigma=options.MANY_SIGMAS),
    "Files",
    option(
        "--pairs FILE",
        "Instead of A and B, a table that names two files on each row, in columns a and b.",
        SHEET,
    ),
    *options.settings("Files"),
    "Scores",
    option(
        "--metrics", "Add the Hausdorff distance, HD95, the mean surface distance and surface Dice."
    ),
    option("--within LENGTH", "The tolerance of surface Dice. Default: σ.", float),
    "Test",
    option(
        "--permutations N",
        "Test whether two sets of points come from one distribution, with N shuffles.",
        int,
    ),
    options.seed("the shuffles"),
    "Output",
    option("--squared", "Print D², which a kernel that is not definite can make negative."),
    option("--fail-above X", "Exit 1 if any distance is above X.", float),
    option("--fail-below-cosine X", "Exit 1 if any cosine is below X.", float),
    option(
        "--witness FILE", "Write both shapes as PLY or VTK, coloured by where they differ.", OUTPUT
    ),
    options.plot("the two shapes, coloured by the witness,"),
    options.VIEW,
    *options.output(("text", "json", "csv", "tsv", "table")),
)
def command(
    run: Run,
    a: Path | None,
    b: Path | None,
    pairs: Path | None,
    permutations: int | None,
    seed: int,
    squared: bool,
    metrics: bool,
    within: float | None,
    fail_above: float | None,
    fail_below_cosine: float | None,
    witness: Path | None,
) -> int:
    """The distance between two shapes, or two folders in pairs.

    Examples:
      kdcli compare sample_data/solids/ring_1.obj sample_data/solids/ring_2.ply
      # At three scales
      kdcli compare sample_data/solids/ring_1.obj sample_data/solids/ring_2.ply -s 0.1,0.3,1
      # Where they differ
      kdcli compare sample_data/solids/ring_1.obj sample_data/solids/ring_2.ply --witness where.ply
      # Every region of every case
      kdcli compare sample_data/segmentations/truth sample_data/segmentations/model \
        --split -s 3 -o scores.csv
      # Whether two samples differ
      kdcli compare sample_data/clouds/globe_1.xyz sample_data/clouds/saddle_1.xyz \
        --permutations 999
    """
    from kdcli.analysis.comparing import ask_of_pairs
    from kdcli.analysis.pairing import pair_inputs, read_pairs
    from kdcli.output.comparisons import write_comparisons

    if [a is None, b is None] != [pairs is not None] * 2:
        raise click.UsageError("name two files or two directories, or else give --pairs")
    if math.isnan(fail_above or 0) or math.isnan(fail_below_cosine or 0):
        raise KdcliError("--fail-above and --fail-below-cosine take numbers")
    if within is not None and not metrics:
        raise KdcliError("--within goes with --metrics")
    if (witness or run.plot) and len(run.scales) > 1:
        raise KdcliError("the witness belongs to one σ; give a single --sigma")
    if witness:
        from kdcli.output.shapes import WITNESS_SUFFIXES, check_shape_path

        check_shape_path(witness, "a witness", WITNESS_SUFFIXES)
    asked = {"--witness": witness, "--plot": run.plot, "--permutations": permutations}
    for_two = next((flag for flag, value in asked.items() if value is not None), "")
    in_parts = (run.settings.split or run.settings.split_by) and not for_two
    many = bool(pairs or (a and a.is_dir()) or in_parts)
    inputs = read_pairs(pairs) if pairs else pair_inputs(a, b, run.settings)

    def ask(pair: "Pair") -> "Row":
        if not for_two:
            return pair.scores(metrics, within), {}
        result, test = _in_depth(pair, run, permutations, seed, witness)
        return pair.scores(metrics, within, result), test

    rows = ask_of_pairs(inputs, run.scales, run.resources, ask, for_two)
    values = [result.value(squared) for result, _ in rows]
    write_comparisons(run.destination, rows, squared, many or len(rows) > len(run.scales))
    if metrics and run.destination.format == "table":
        lengths = dict.fromkeys(f"{within or result.sigma:g}" for result, _ in rows)
        note(f"surface Dice has a tolerance of {listed(lengths)}; set it with --within")
    failed = False
    for what, limit, sign, numbers in (
        ("distances are above", fail_above, 1, values),
        ("cosines are below", fail_below_cosine, -1, [result.cosine for result, _ in rows]),
    ):
        past = [
            (sign * number, f"{number:g} for {result.a} and {result.b}")
            for number, (result, _) in zip(numbers, rows, strict=True)
            if limit is not None and number is not None and sign * number > sign * limit
        ]
        if past:
            worst, failed = listed(text for _, text in sorted(past, reverse=True)), True
            note(f"{len(past)} of {len(rows)} {what} {limit:g}: {worst}")
    return int(failed)


def _in_depth(
    pair: "Pair", run: Run, permutations: int | None, seed: int, witness: Path | None
) -> "Row":
    """Test and draw one pair, as far as that is asked."""
    from kdcli.analysis.two_sample import permutation_test
    from kdcli.analysis.witness import witness_of
    from kdcli.measure.pair import measure_pair
    from kdcli.output.witness import write_witness

    both, resources, test = pair.collection(), pair.resources, {}
    if permutations is None:
        result = measure_pair(both, resources.workers)
    else:
        done = permutation_test(both, permutations, seed, resources)
        test = fields_of(done, "p_value", "unbiased_squared_distance")
        result = done.comparison
    if witness or run.plot:
        found = witness_of(both, result, resources)
    if witness:
        write_witness(witness, found, result)
    if run.plot:
        from kdcli.output.plots.witness import witness_plot

        witness_plot(run.plot, found, result, run.sides)
    return result, test
