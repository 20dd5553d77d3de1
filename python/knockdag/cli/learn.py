"""`knockdag learn`: from a lab's files to a graph."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from knockdag.cli import learning
from knockdag.cli.destinations import check_outputs
from knockdag.cli.options import FILE
from knockdag.cli.reading import read_and_describe, reading_options


@click.command("learn")
@reading_options
@click.option("--dry-run", is_flag=True, help="Print the design as it was understood, and stop.")
@learning.learning_options
@click.option(
    "-o",
    "--output",
    "outputs",
    type=FILE,
    multiple=True,
    help="The arcs as .csv, .tsv, .parquet, .graphml or .dot; may be repeated.",
)
def command(
    data: tuple[Path, ...],
    outputs: tuple[Path, ...],
    dry_run: bool,
    **options: Any,
) -> None:
    """Learn a graph from a recorded screen.

    DATA is a table (CSV, TSV, Excel, Parquet, Feather), AnnData, MuData or Cell Ranger's output,
    several of them, or a folder. Without -o, the arcs go to standard output as CSV.

    \b
      knockdag learn cells.h5ad --targets gene --control non-targeting -o arcs.csv
      knockdag learn conditions/ --design targets.csv --control baseline.csv
    """
    from knockdag.outputs import RESULT_SUFFIXES, write_report, write_result

    check_outputs(outputs, RESULT_SUFFIXES, data, options)
    screen, design = read_and_describe(data, options, in_full=dry_run)
    check_outputs(outputs, RESULT_SUFFIXES, design.files, options)
    if dry_run:
        return
    found = learning.learn(screen, options)
    for path in [*(outputs or [None]), *filter(None, [options["plot"]])]:
        write_result(found, path)
    if options["report"]:
        from knockdag.learners.plan import plan

        write_report(found, options["report"], plan=plan(found), design=design)
