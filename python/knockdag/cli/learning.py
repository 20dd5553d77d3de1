"""From a command's arguments to a learned graph: the steps that `learn` and `plan` share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from knockdag.cli.options import FILE, options_as_flags, threads_option, together

if TYPE_CHECKING:
    from knockdag.results import Discovery
    from knockdag.screen import Screen
    from knockdag.support.labels import Node

learning_options = together(
    click.option("--known", type=FILE, help="A list of arcs that exist: source,target."),
    click.option("--forbidden", type=FILE, help="A list of arcs that do not."),
    click.option(
        "--evidence",
        type=click.Choice(["all", "interventions"]),
        help="'interventions' keeps to the changes between regimes.",
    ),
    click.option(
        "--mechanisms",
        type=click.Choice(["auto", "linear", "smooth", "categorical"]),
        help="How nodes depend on their parents; by default, as each one's data suggest.",
    ),
    click.option("--alpha", type=float, help="The greatest expected share of false arcs; 0.05."),
    click.option(
        "--bootstrap", type=click.IntRange(0), metavar="N", help="Resamples, for stability."
    ),
    click.option("--seed", type=click.IntRange(0), metavar="N", help="The seed of the resamples."),
    threads_option,
    click.option("--plot", type=FILE, help="Draw the graph: .png, .svg or .pdf."),
    click.option("--report", type=FILE, help="Write one HTML page with everything."),
)


def learn(screen: Screen, options: dict[str, Any]) -> Discovery:
    from knockdag.learners.recorded import learn
    from knockdag.readers.lists import read_arcs

    names = [
        "evidence",
        "mechanisms",
        "alpha",
        "bootstrap",
        "seed",
        "threads",
        "known",
        "forbidden",
    ]
    given = {name: options[name] for name in names if options[name] is not None}
    for name in given.keys() & {"known", "forbidden"}:
        path, arcs = given[name], read_arcs(given[name])
        ends = nodes_named(
            [end for arc in arcs for end in arc], [*screen.nodes, *screen.unmeasured], path
        )
        given[name] = list(zip(ends[::2], ends[1::2], strict=True))
    with options_as_flags(names):
        found = learn(screen, **given)
    click.echo(f"\n{found.summary()}", err=True)
    return found


def nodes_named(texts: Iterable[str], nodes: Iterable[Node], place: object) -> list[Node]:
    from knockdag.readers.labels import Names, text_of

    names, found = Names(nodes), []
    for text in map(text_of, texts):
        if (node := names.find(text)) is None:
            raise click.ClickException(f"{place}: unknown node {text!r}; {names.hint(text)}")
        found.append(node)
    return found
