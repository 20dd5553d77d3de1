"""`knockdag demo`: k-RIC on a simulated network."""

from __future__ import annotations

import string

import click


@click.command("demo", context_settings={"show_default": True})
@click.option("-k", type=click.IntRange(1), default=3, help="The most nodes to set at once.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks the network and the noise.")
@click.option("-o", "--output", default="knockdag-demo.png", help="The picture: .png, .svg, .pdf.")
def command(k: int, seed: int, output: str) -> None:
    """Learn a simulated network, print the score and draw it."""
    from knockdag.learners.active import kric
    from knockdag.outputs.files import check_destination
    from knockdag.outputs.formats import PICTURE_SUFFIXES
    from knockdag.outputs.pictures.canvas import new_figure, write_picture
    from knockdag.results import compare
    from knockdag.systems import LinearModel, erdos_renyi

    path = check_destination(output, suffixes=PICTURE_SUFFIXES)
    drawn = erdos_renyi(16, 26, seed=seed)
    causes_first = drawn.weights[drawn.order][:, drawn.order]
    model = LinearModel(causes_first, nodes=list(string.ascii_uppercase[:16]))
    click.echo(
        f"Simulating a linear network of {len(model.nodes)} nodes and {len(model.arcs)} arcs.\n"
    )
    found = kric(model, k=k, seed=seed)
    click.echo(f"{found}\n\nAgainst the true network: {compare(found, model)}")

    figure = new_figure(11.5, 4.9, managed=False, layout="none")
    found.plot_changes(ax=figure.add_axes((0.04, 0.1, 0.39, 0.76)))
    graph = found.plot(model, ax=figure.add_axes((0.475, 0.03, 0.425, 0.825)))
    write_picture(graph, path)
    click.echo(f"The picture is in {path}")
