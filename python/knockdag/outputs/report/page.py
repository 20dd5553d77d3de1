"""Fill the report's template: four questions, each with its answer and what bears it out."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from knockdag import __version__
from knockdag.diagnostics import Design, describe
from knockdag.outputs.files import PathLike, check_destination, write_whole
from knockdag.outputs.report.changes import changes
from knockdag.outputs.report.parts import Section, column, columns, shares
from knockdag.outputs.report.quality import quality
from knockdag.outputs.report.wiring import wiring
from knockdag.outputs.tables import cell_text
from knockdag.readers.record import RecordedScreen
from knockdag.results import Discovery, views
from knockdag.screen import Screen
from knockdag.support.wording import counted, in_words

REPORT_SUFFIXES = (".html", ".htm")
_FIRST_EXPERIMENTS = 5


def write_report(
    found: Discovery,
    path: PathLike,
    *,
    plan: Any = None,
    design: Design | None = None,
    truth: object = None,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write one HTML page that needs no network and no other file.

    It says whether the screen worked, what each perturbation changed, how the nodes are wired, and
    what to run next.

    Parameters
    ----------
    found : Discovery
    path : str or path
    plan : Plan, optional
        The next experiments, from `kd.plan`.
    design : Design, optional
        From `kd.describe`; by default, that of the screen if it was read from a table.
    truth : graph, optional
        A true graph, against which the picture marks errors.
    inputs : paths
        Files that must not be overwritten.
    """
    path = check_destination(path, inputs=inputs, suffixes=REPORT_SUFFIXES)
    assets = files(__package__)
    script = (assets / "report.js").read_text("utf-8")
    if design is None and isinstance(found.screen, RecordedScreen):
        design = describe(found.screen)
    sections = {
        "quality": quality(found),
        "changes": changes(found),
        "wiring": wiring(found, truth),
        "plan": _next(plan),
        "design": _regimes(found.screen) if design is None else _design(design),
    }
    data = {name: value for section in sections.values() for name, value in section.data.items()}
    page = Template((assets / "report.html").read_text("utf-8")).substitute(
        {f"{name}_answer": escape(section.answer) for name, section in sections.items()},
        **{name: section.markup for name, section in sections.items()},
        headline=escape(views.headline(found)),
        version=__version__,
        style=(assets / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
    write_whole(path, page.encode())


def _next(plan: Any) -> Section:
    if plan is None:
        return Section("This report holds no plan. knockdag plan, or kd.plan, proposes one.")
    frame = plan.to_frame()
    headings = {"experiment": "#", "nsamples": "rows"}
    table = columns(frame[["experiment", "targets", "gain", "nsamples"]], headings)
    table += [shares("chance", frame.chance.to_numpy(float)), *columns(frame[["reason", "guides"]])]
    first = [one.label for one in plan if one.targets][:_FIRST_EXPERIMENTS]
    answer, _, rest = plan.message.partition(". ")
    answer = f"{answer.removesuffix('.')}." + f" First: {in_words(first)}." * bool(first)
    return Section(answer, f'<p class="hint">{escape(rest)}</p>', {"plan": table})


def _design(design: Design) -> Section:
    table = columns(design.to_frame(), {"shift": "shift (sd)"})
    return Section(str(replace(design, moves=())), data={"regimes": table})


def _regimes(screen: Screen | None) -> Section:
    if screen is None:
        return Section("This result was not learned from a screen of experiments.")
    groups, sizes = screen.groups, screen.sizes()
    rows = "exact means" if screen.exact else counted(sizes.sum(), "row")
    counts = counted(len(screen.nodes), "variable"), counted(len(screen.regimes), "regime"), rows
    table = [
        column("regime", (repr(group.regime) for group in groups)),
        column("batch", (cell_text(group.batch) for group in groups)),
        column("rows", ("" if screen.exact else f"{size:,.0f}" for size in sizes), sizes),
    ]
    return Section(", ".join(counts), data={"regimes": table})
