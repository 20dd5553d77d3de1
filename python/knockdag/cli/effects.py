"""`knockdag effects`: what each perturbation did to each variable."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import click

from knockdag.cli.destinations import check_outputs
from knockdag.cli.options import FILE, options_as_flags, threads_option
from knockdag.cli.reading import read, reading_options


@click.command("effects")
@reading_options
@click.option(
    "--by",
    type=click.Choice(["target", "guide"]),
    default="target",
    help="A row for each target (the default), or for each guide.",
)
@click.option(
    "--qvalue", type=click.FloatRange(0, 1), metavar="Q", help="Only the rows up to this q-value."
)
@threads_option
@click.option("--plot", type=FILE, help="Draw a heat map: .png, .svg or .pdf.")
@click.option("-o", "--output", type=FILE, help="The table as .csv, .tsv or .parquet.")
def command(
    data: tuple[Path, ...],
    by: Literal["target", "guide"],
    qvalue: float | None,
    output: Path | None,
    **options: Any,
) -> None:
    """Say what each perturbation did to each variable.

    The table has an effect, a 95% interval, a p-value and a q-value for each pair. For counts the
    effect is a natural log fold change. Without -o it goes to standard output as CSV.

    \b
      knockdag effects cells.h5ad --targets gene --control non-targeting -o effects.csv
    """
    from knockdag.effects import effects
    from knockdag.outputs import TABLE_SUFFIXES, write_table
    from knockdag.readers.record import record_of

    check_outputs([output], TABLE_SUFFIXES, data, options)
    screen = read(data, options)
    check_outputs([output], TABLE_SUFFIXES, record_of(screen).files, options)
    with options_as_flags(["by", "guide", "variables", "batch", "covariates", "transform"]):
        found = effects(screen, by=by, threads=options["threads"])
    click.echo(found.summary(), err=True)
    write_table(found.to_frame(qvalue), output)
    if path := options["plot"]:
        from knockdag.outputs.pictures.canvas import write_picture
        from knockdag.outputs.pictures.effects import plot_effects

        write_picture(plot_effects(found, managed=False), path.expanduser())
