"""From a command's arguments to a learned graph: the steps that `learn` and `plan` share."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from knockdag.cli.reading import FILE, options_as_flags, read, together

if TYPE_CHECKING:
    from knockdag.diagnostics import Design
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
    click.option("--threads", type=click.IntRange(1), metavar="N", help="By default, all."),
    click.option("--plot", type=FILE, help="Draw the graph: .png, .svg or .pdf."),
    click.option("--report", type=FILE, help="Write one HTML page with everything."),
)


def check_outputs(
    outputs: Iterable[Path], suffixes: Iterable[str], inputs: list[Path], options: dict[str, Any]
) -> None:
    """Refuse a file that could not be written, before any work is spent on it."""
    from knockdag.outputs import check_destination
    from knockdag.outputs.formats import PICTURE_SUFFIXES

    wanted = [(path, tuple(suffixes)) for path in outputs]
    wanted += [(options["plot"], PICTURE_SUFFIXES), (options["report"], (".html", ".htm"))]
    paths = [check_destination(path, inputs=inputs, suffixes=ends) for path, ends in wanted if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise click.UsageError("two outputs have the same name; give each its own")


def inputs_of(data: tuple[Path, ...], options: dict[str, Any]) -> list[Path]:
    given = (value for name, value in options.items() if name not in ("plot", "report"))
    return [*data, *(value for value in given if isinstance(value, Path))]


def read_and_describe(
    data: tuple[Path, ...], options: dict[str, Any], *, in_full: bool = False
) -> tuple[Screen, Design]:
    from knockdag.diagnostics import describe

    screen = read(data, options)
    design = describe(screen)
    click.echo(design.to_text(None) if in_full else design, err=True)
    return screen, design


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
