"""Did the screen work?"""

from __future__ import annotations

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from knockdag.diagnostics import check_controls
from knockdag.outputs.report.parts import Section, columns, figure
from knockdag.results import Discovery
from knockdag.results.nodes import targeted
from knockdag.support.checks import InputError
from knockdag.support.resources import TooLargeError
from knockdag.support.wording import counted, in_words

if TYPE_CHECKING:
    import pandas as pd

_FAKE_TARGETS = 60
_FAULTS = {
    "off-target": "hit another node",
    "disagrees": "disagreed with the target's others",
    "dead": "did nothing",
}


def quality(found: Discovery) -> Section:
    if found.screen is None:
        return Section("This result was not learned from a screen of experiments.")
    parts = [_controls(found), _guides(found)]
    answer, figures = " ".join(part.answer for part in parts), "".join(p.markup for p in parts)
    return Section(answer.strip(), f'<div class="side-by-side">{figures}</div>', parts[1].data)


def _controls(found: Discovery) -> Section:
    from knockdag.outputs.pictures.quality import plot_calibration

    if found.exact:
        return Section("The means are exact, so there is no noise to check.")
    try:
        check = check_controls(found.screen, test=found.test, nfakes=_FAKE_TARGETS, progress=False)
    except (InputError, TooLargeError) as error:
        return Section(f"The controls were not checked: {error}.")
    if not check.ntests:
        return Section("The controls are too few to check the p-values on.")
    verdict = "are calibrated" if check.calibrated else "are NOT calibrated"
    share = (check.pvalues < 0.05).sum() / check.ntests
    answer = f"P-values {verdict}: {share:.1%} of those between controls are below 0.05."
    return Section(answer, figure(lambda: plot_calibration(check.pvalues)))


def _guides(found: Discovery) -> Section:
    from knockdag.outputs.pictures.quality import plot_knockdowns

    guides = found.perturbations
    if guides is None or guides.empty:
        unmoved = sorted(found.unmoved & set(compress(found.nodes, targeted(found))), key=str)
        return Section(f"No experiment moved {in_words(unmoved)}." if unmoved else "")
    # The faulty ones come first in the table.
    order = {status: place for place, status in enumerate([*_FAULTS, "works"])}
    guides = guides.iloc[np.argsort(guides.status.map(order).to_numpy(float), kind="stable")]
    seen = guides.knockdown.notna().any()
    picture = figure(lambda: plot_knockdowns(guides)) if seen else ""
    headings = {"nrows": "rows", "off_targets": "also hits"}
    return Section(_tally(guides), picture, {"guides": columns(guides, headings)})


def _tally(guides: pd.DataFrame) -> str:
    counts = guides.status.value_counts()
    noun = "guide" if guides.target.duplicated().any() else "perturbation"
    parts = [f"{counts.get('works', 0):,} worked"]
    for status, fault in _FAULTS.items():
        if count := counts.get(status, 0):
            parts.append(f"{count:,} {fault}")
    if count := counts.get("unseen", 0):
        parts.append(f"{count:,} had no effect that could be seen")
    return f"Of {counted(len(guides), noun)}, {in_words(parts)}."
