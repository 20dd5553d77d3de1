"""`knockdag reproduce`: the figures of Mazaheri, Zhang and Uhler."""

from __future__ import annotations

from pathlib import Path

import click

_PICTURES = ("figure-1", "figure-2", "volumes")
_VOLUME_NODES, _VOLUME_ARCS = 6, 10


@click.command("reproduce", context_settings={"show_default": True})
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="knockdag-figures",
    help="The folder for the figures and their numbers.",
)
@click.option("--graphs", type=click.IntRange(2, 10_000), default=20, help="Random graphs.")
@click.option(
    "--draws", type=click.IntRange(1, 500_000), default=10_000, help="Models for the volumes."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Chooses the graphs and the noise.")
@click.option(
    "--format", "kind", type=click.Choice(["png", "svg", "pdf"]), default="png", help="Of figures."
)
def command(folder: Path, graphs: int, draws: int, seed: int, kind: str) -> None:
    """Redraw the figures of Mazaheri, Zhang and Uhler, and write their numbers.

    Figures 1 and 2 give the precision and recall of k-RIC against k, beside Order-PC. A third
    shows how much of the space of weights violates each kind of faithfulness. The numbers of the
    first two also go to standard output.
    """
    import numpy as np

    from knockdag import systems, theory
    from knockdag.outputs import check_destination, write_table
    from knockdag.outputs.pictures.canvas import write_picture
    from knockdag.theory import figures

    folder = folder.expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    names = ["study.csv", "volumes.csv", *(f"{name}.{kind}" for name in _PICTURES)]
    study_path, volumes_path, *picture_paths = (check_destination(folder / name) for name in names)

    study = theory.paper_study(ngraphs=graphs, seed=seed)
    dag = systems.erdos_renyi(_VOLUME_NODES, _VOLUME_ARCS, seed=seed)
    volumes = theory.violation_volumes(dag, np.geomspace(1e-4, 1, 41), ndraws=draws, seed=seed)
    write_table(study.round(4), study_path)
    write_table(volumes.round(8), volumes_path)
    pictures = (
        figures.figure_1(study),
        figures.figure_2(study),
        figures.volume_figure(volumes, _VOLUME_NODES, _VOLUME_ARCS),
    )
    for path, axes in zip(picture_paths, pictures, strict=True):
        write_picture(axes, path)
    write_table(study.round(4))
    click.echo(f"Wrote {', '.join(names)} to {folder}", err=True)
