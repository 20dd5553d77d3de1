"""Stop at a label that can be read, but may well mean something else."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from knockdag.readers.labels import words
from knockdag.readers.labels.names import fold
from knockdag.readers.labels.terms import Terms
from knockdag.readers.options import Reading
from knockdag.support.checks import InputError
from knockdag.support.labels import listed


class Doubts:
    """Checks that raise an `InputError` with the option that settles the label."""

    def __init__(self, terms: Terms, reading: Reading) -> None:
        self._terms = terms
        self._is_guessed = not reading.pattern and not terms.library
        self._controls = {fold(label) for label in reading.control_labels} - {""}

    def check_new(self, name: str, label: str) -> None:
        """Before a name in this label is taken for a target that was not measured."""
        folded, variables = name.casefold(), self._terms.measured.exact
        # Variables may be known by numbers, such as Entrez's, but not by their places.
        if re.fullmatch(r"-?[\d.]+", name) and (
            "0" in variables or name in ("0", "-1") or not all(map(str.isdigit, variables))
        ):
            raise InputError(
                f"unknown node {name} among the targets; use one of {listed(variables.values())}, "
                "list it in control= or unassigned=, or give its name with aliases="
            )
        if not name.isprintable():
            raise InputError(
                f"the label {label!r} holds a control character, such as a terminal's colour code; "
                "remove it, or give the label's meaning with aliases="
            )
        if words.DATE.fullmatch(label):
            raise InputError(
                f"the label {label!r} looks like a gene that a spreadsheet took for a date; "
                "restore its name, or give it with aliases="
            )
        if (similar := self._by_letters.get(_letters(name))) is not None:
            raise InputError(
                f"the label {label!r} differs from the variable {similar!r} only in punctuation; "
                "say which is meant with aliases="
            )
        if self._is_guessed:
            self._check_parts(name, label)
        if words.DOUBTFUL.fullmatch(folded) or folded.rstrip("0123456789") in self._controls:
            raise InputError(
                f"the label {label!r} names no variable, and could be a control, a target or "
                f"no label at all; list it in control= or unassigned=, or map {name} to itself "
                "with aliases= if it is a target"
            )

    def _check_parts(self, name: str, label: str) -> None:
        tokens = [token.strip("-") for token in re.split(r"[^\w\-]+|_", name)]
        stems = [found["stem"] for found in map(words.GUIDE_SUFFIX.fullmatch, tokens) if found]
        # The g of gA may mark a guide, but gp130 is a name.
        bare = [re.sub("^s?g(?=[A-Z])", "", token) for token in tokens]
        parts = [*tokens, *bare, *(stems if len(tokens) > 1 else ())]
        inside = list(filter(self._is_variable, parts))
        sides = [side for side in name.split("-") if not side.isdigit()]
        if len(sides) > 1 and all(map(self._is_variable, sides)):
            inside = sides
        if inside:
            raise InputError(
                f"the label {label!r} holds the variable {inside[0]!r}, but could be that target "
                "with an affix, several targets or one other; give the text between two targets "
                "with separator=, the form of a label with pattern=, or its meaning with "
                "aliases= or library="
            )
        if len(tokens) > 1 and any(map(self._terms.is_control, parts)):
            raise InputError(
                f"the label {label!r} could be a control, or a target beside one; list it in "
                "control=, or give the text between two targets with separator="
            )
        if words.PAIR.search(re.sub(r"\(.*\)", "", name)):  # A drug may have synonyms in brackets.
            raise InputError(
                f"the label {label!r} could be one target or several; give the text between two "
                "targets with separator=, or its meaning with aliases="
            )

    def check_families(self, labels: Iterable[str]) -> None:
        """ABC-1 and ABC-7 may be two genes, if no known target has a guide numbered so high."""
        numbers = defaultdict(set)
        for found in map(words.GUIDE_SUFFIX.fullmatch, labels if self._is_guessed else ()):
            if found and found["style"] == "-" and self._terms.name(found[0]) is None:
                numbers[found["stem"]].add(int(found["guide"]))
        highest = self._terms.guide_styles.get("-", 0)
        for stem, own in sorted(numbers.items()):
            is_odd = len(own) > 1 and max(own) > 2 * max(highest, len(own))
            if is_odd and stem in self._terms.unmeasured.exact and not self._terms.has_alias(stem):
                raise InputError(
                    f"the labels {listed(f'{stem}-{number}' for number in sorted(own))} could be "
                    f"guides for {stem} or several genes; say which with library= or aliases="
                )

    def check_wildcards(self, controls: list[str]) -> None:
        """Beside NT_1, the NT5E_1 that fits NT* too may be a gene."""
        starts = {fold(pattern.partition("*")[0]) for pattern in self._terms.wildcards}
        first_words = {label: re.split(r"[\W_]", label)[0] for label in controls}
        whole = {fold(word).rstrip("0123456789") for word in first_words.values()} & starts
        for label, word in first_words.items():
            stem = fold(word).rstrip("0123456789")
            is_named = stem in starts or {fold(label), fold(word)} & self._controls
            is_symbol = word.isupper() and stem not in words.CONTROLS
            is_open = not is_named and not self._terms.has_alias(label)
            if is_symbol and is_open and stem.startswith(tuple(whole)):
                raise InputError(
                    f"the label {label!r} fits a control, but could be a guide for the gene "
                    f"{word!r}; make control= stricter, or add {word} to it"
                )

    @cached_property
    def _by_letters(self) -> dict[str, str]:
        return {_letters(text): text for text in self._terms.measured.exact if _letters(text)}

    def _is_variable(self, text: str) -> bool:
        return not text.isdigit() and self._terms.measured.find(text) is not None


def _letters(text: str) -> str:
    return re.sub(r"[ ._\-]", "", fold(text))
