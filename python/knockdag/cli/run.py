"""`knockdag run`: k-RIC on a model file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from knockdag.cli.options import FILE, threads_option


@click.command("run", context_settings={"show_default": True})
@click.argument("model", type=FILE)
@click.option("-k", type=click.IntRange(1), default=3, help="The most nodes to set at once.")
@click.option("--nsamples", type=click.IntRange(1), default=1000, help="Rows for each experiment.")
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    help="Seeds the rows, and weights that MODEL lacks.",
)
@click.option(
    "--value", type=float, help="Set nodes to this; 0 is a knockout. By default, far from the mean."
)
@click.option("--exact", is_flag=True, help="Use the model's exact means, with no sampling.")
@click.option("--preset", type=click.Choice(["paper"]), help="Follow the published procedure.")
@click.option(
    "--test",
    type=click.Choice(["means", "distribution"]),
    help="By default, means for a linear model.",
)
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="The chance of any false direct arc.",
)
@click.option("--max-experiments", type=click.IntRange(0), help="Stop after this many.")
@threads_option
@click.option(
    "-o",
    "--output",
    "outputs",
    type=FILE,
    multiple=True,
    help="The arcs (.csv, .tsv), the graph (.graphml, .dot), its picture (.png, .svg, .pdf) or "
    "the report (.html); may be repeated.",
)
def command(model: Path, outputs: tuple[Path, ...], **options: Any) -> None:
    """Run k-RIC on a model file, and score it against the model.

    MODEL is a discrete network in BIF (.bif or .bif.gz), a linear Gaussian one in JSON, or a table
    with the columns source, target and, optionally, weight. Without -o, the arcs go to standard
    output as CSV.

    \b
      knockdag run network.json -k 4 -o arcs.csv -o graph.svg
    """
    from knockdag.graphs import required_cardinality
    from knockdag.learners.active import kric
    from knockdag.outputs import RESULT_SUFFIXES, check_destination, write_result
    from knockdag.results import compare
    from knockdag.systems import LinearModel, load_model
    from knockdag.systems.files import node_list_of

    for path in outputs:
        check_destination(path, inputs=[model, node_list_of(model)], suffixes=RESULT_SUFFIXES)
    system = load_model(model, seed=options["seed"])
    given = {name: value for name, value in options.items() if value is not None}
    found = kric(system, keep_rows=None if options["test"] == "distribution" else False, **given)
    click.echo(found.summary(), err=True)
    click.echo(f"Against the model: {compare(found, system)}", err=True)
    graph = system.weights if isinstance(system, LinearModel) else system.adjacency
    if options["k"] < (needed := required_cardinality(graph)):
        click.echo(f"Ruling out every indirect arc of this model takes -k {needed}.", err=True)
    for output in outputs or [None]:
        write_result(found, output, truth=system)
