"""`knockdag check`: whether the change test's p-values hold on a screen's own controls."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import click

from knockdag.cli.destinations import check_outputs
from knockdag.cli.options import FILE, threads_option
from knockdag.cli.reading import read_and_describe, reading_options


@click.command("check")
@reading_options
@click.option(
    "--test",
    type=click.Choice(["means", "student", "distribution"]),
    default="means",
    help="The change test to check; means.",
)
@click.option(
    "--fakes", type=click.IntRange(1), default=200, metavar="N", help="Fake targets; 200."
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Of the splits; 0.")
@threads_option
@click.option("-o", "--output", type=FILE, help="The table as .csv, .tsv or .parquet.")
def command(
    data: tuple[Path, ...],
    test: Literal["means", "student", "distribution"],
    fakes: int,
    seed: int,
    output: Path | None,
    **options: Any,
) -> None:
    """Check p-values by testing controls against controls.

    Fake targets, as large as the real ones, are drawn from the control rows, so every change found
    is false. The table gives the false changes allowed and found at each level. The exit status is
    1 if there are too many.

    \b
      knockdag check cells.h5ad --targets gene --control non-targeting --batch replicate
    """
    from knockdag.diagnostics import check_controls
    from knockdag.outputs import TABLE_SUFFIXES, write_table

    check_outputs([output], TABLE_SUFFIXES, data, options)
    screen, design = read_and_describe(data, options)
    check_outputs([output], TABLE_SUFFIXES, design.files, options)
    check = check_controls(screen, test=test, nfakes=fakes, seed=seed, threads=options["threads"])
    click.echo(f"\n{check}", err=True)
    write_table(check.to_frame(), output)
    if not check.calibrated:
        raise click.exceptions.Exit(1)
