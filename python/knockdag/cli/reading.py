"""The options that say how to read a screen, and the reading."""

from __future__ import annotations

import dataclasses
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from knockdag.cli.options import FILE, list_option, options_as_flags, together

if TYPE_CHECKING:
    from knockdag.diagnostics import Design
    from knockdag.screen import Screen

reading_options = together(
    click.argument("data", nargs=-1, type=FILE),
    click.option("--targets", metavar="COLUMN", help="The column of labels such as A or A+B."),
    list_option("--control", metavar="LABEL", help="The controls' labels or files; * is any text."),
    list_option("--batch", metavar="COLUMN", help="Compare regimes within a batch; or 'none'."),
    list_option("--setting", metavar="COLUMN", help="Tells interventions on one target apart."),
    click.option("--guide", metavar="COLUMN", help="Tells a regime's guides or wells apart."),
    list_option("--covariates", metavar="COLUMN", help="Numbers and categories to adjust for."),
    list_option("--indicators", metavar="FORM", help="Columns of 0 and 1, such as 'do_*'."),
    click.option("--design", type=FILE, help="A sample sheet, guide calls, or each file's target."),
    click.option("--diagonal", is_flag=True, help="Row k of each file targets variable k."),
    list_option("--variables", "--nodes", metavar="NAME", help="The nodes, or the word 'targets'."),
    click.option("--variables-from", type=FILE, help="A list of the nodes, or a table of them."),
    list_option("--exclude", metavar="NAME", help="Columns that are not nodes."),
    click.option(
        "--transform",
        type=click.Choice(["log", "log1p", "library-size", "log-normalize", "counts", "none"]),
        metavar="NAME",
        help="log, log1p, library-size, log-normalize, counts or none; by default from the data.",
    ),
    click.option("--separator", metavar="TEXT", help="What joins two targets, besides +."),
    click.option("--pattern", multiple=True, help="The form of a label: 'lib_{target}_{guide}'."),
    click.option("--alias", multiple=True, metavar="LABEL=NODE", help="What a label means."),
    click.option("--library", type=FILE, help="A table of guides and their targets."),
    list_option("--unassigned", metavar="LABEL", help="Labels whose rows are left out."),
    click.option(
        "--guides",
        type=click.Choice(["pool", "separate"]),
        default="pool",
        help="Whether one target's guides are one regime (the default).",
    ),
    click.option("--sd", type=FILE, help="Standard deviations, where DATA holds means."),
    click.option("--counts", metavar="COLUMN|N", help="The number of rows behind each mean."),
    click.option("--layer", metavar="NAME", help="A layer, 'raw', or a MuData's modality."),
    click.option("--names", metavar="COLUMN", help="The column of var that names the variables."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", metavar="NAME", help="Of text that is not UTF-8, UTF-16 or cp1252."),
)


def read(data: tuple[Path, ...], options: dict[str, Any]) -> Screen:
    """The screen that a command's arguments describe."""
    from knockdag.readers import MetadataWarning, read_screen
    from knockdag.readers.options import Reading

    if not data and options["design"] is None:
        raise click.UsageError("give DATA: one or more files, or a folder")
    if options["variables"] and options["variables_from"]:
        raise click.UsageError("give --variables or --variables-from, not both")
    variables = options["variables_from"] or options["variables"]
    counts = options["counts"]
    given: dict[str, Any] = options | {
        "variables": "targets" if variables == ["targets"] else variables,
        "transform": options["transform"] != "none" and options["transform"],
        "batch": options["batch"] != ["none"] and options["batch"],
        "guide": options["guide"] != "none" and options["guide"],
        "aliases": dict(map(_alias, options["alias"])),
        "nodes": options["names"],
        "counts": int(counts) if counts and counts.isdecimal() else counts,
        "pattern": list(options["pattern"]) or None,
    }
    names = [field.name for field in dataclasses.fields(Reading)]
    with warnings.catch_warnings(), options_as_flags(names):
        warnings.simplefilter("ignore", MetadataWarning)  # The design, which is printed, says it.
        return read_screen(
            data[0] if len(data) == 1 else list(data) or None,
            **{name: given[name] for name in names if name in given},
        )


def read_and_describe(
    data: tuple[Path, ...], options: dict[str, Any], *, in_full: bool = False
) -> tuple[Screen, Design]:
    from knockdag.diagnostics import describe

    screen = read(data, options)
    design = describe(screen)
    click.echo(design.to_text(None) if in_full else design, err=True)
    return screen, design


def _alias(text: str) -> tuple[str, list[str]]:
    label, sign, meaning = text.rpartition("=")
    if not sign or not label or not meaning:
        raise click.BadParameter(f"{text!r} is not LABEL=NODE", param_hint="--alias")
    return label, meaning.split(",")
