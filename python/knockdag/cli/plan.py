"""`knockdag plan`: from a lab's files to its next experiments."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from knockdag.cli import learning
from knockdag.cli.destinations import check_outputs
from knockdag.cli.options import FILE, list_option, options_as_flags
from knockdag.cli.reading import read_and_describe, reading_options


@click.command("plan")
@reading_options
@click.option("-k", type=click.IntRange(1), default=3, help="The most targets at once; 3.")
@click.option("--budget", type=click.IntRange(1), default=96, help="The most experiments; 96.")
@click.option(
    "--nsamples",
    type=click.IntRange(1),
    metavar="N",
    help="The rows of every experiment; by default, what each needs.",
)
@list_option("--allowed", metavar="NAME", help="The only nodes that can be targeted.")
@click.option("--allowed-from", type=FILE, help="A list of those nodes.")
@learning.learning_options
@click.option("-o", "--output", type=FILE, help="The plan as .csv, .tsv or .parquet.")
def command(
    data: tuple[Path, ...],
    output: Path | None,
    k: int,
    budget: int,
    nsamples: int | None,
    **options: Any,
) -> None:
    """Propose the next experiments for a screen, the most informative first.

    DATA is as for learn. Run the experiments, add their rows to DATA under the plan's labels, and
    plan again. Without DATA, this proposes the first screen of the nodes in --variables, in pools
    if the budget is too small for each alone. Without -o, the plan goes to standard output as CSV.

    \b
      knockdag plan --variables lacA,lacY,lacZ
      knockdag plan screen.csv --targets knockout --control wt -k 2 --budget 24
    """
    from knockdag.learners.plan import plan
    from knockdag.learners.plan.first_screen import first_screen
    from knockdag.outputs import TABLE_SUFFIXES, write_report, write_result, write_table

    check_outputs([output], TABLE_SUFFIXES, data, options)
    found = design = None
    if data or options["design"]:
        screen, design = read_and_describe(data, options)
        check_outputs([output], TABLE_SUFFIXES, design.files, options)
        nodes: list[Any] = [*screen.nodes, *screen.unmeasured]
    elif not (nodes := _names("variables", options)):
        raise click.UsageError("give DATA, or for a first screen the nodes with --variables")
    elif options["plot"] or options["report"]:
        raise click.UsageError("there is no graph for --plot or --report yet; give DATA")
    allowed = None
    if options["allowed"] or options["allowed_from"]:
        allowed = learning.nodes_named(_names("allowed", options), nodes, "--allowed")
    with options_as_flags(["budget", "allowed"]):
        if design is None:
            controls = [label for label in options["control"] or () if "*" not in label]
            proposal = first_screen(nodes, allowed, k, budget, nsamples, *controls[:1])
        else:
            found = learning.learn(screen, options)
            proposal = plan(
                found, k, budget, allowed=allowed, nsamples=nsamples, threads=options["threads"]
            )
    click.echo(f"\n{proposal.message}" if found else proposal.message, err=True)
    write_table(proposal.to_frame(), output)
    if found and options["plot"]:
        write_result(found, options["plot"])
    if found and options["report"]:
        write_report(found, options["report"], plan=proposal, design=design)


def _names(option: str, options: dict[str, Any]) -> list[str]:
    from knockdag.readers.lists import read_names

    path = options[f"{option}_from"]
    return [*(options[option] or ()), *(read_names(path) if path else ())]
