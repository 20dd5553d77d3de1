"""Read labels into regimes, and refuse those that could mean two things."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from knockdag.readers.labels import words
from knockdag.readers.labels.names import fold, matches, text_of
from knockdag.readers.labels.terms import Term, Terms
from knockdag.readers.options import Reading, as_list
from knockdag.screen import CONTROL, Regime, Setting
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed

LONGEST_LABEL = 4_000
_NO_TARGETS = "set()"


def label_of(regime: Regime, control: str = "control") -> str:
    """The label that `LabelParser` reads back as this regime.

    >>> label_of(Regime({"b": "inhibit", "a": None, "c": 0.5}))
    'a+b:inhibit+c=0.5'
    """

    def term(node: Node, setting: Setting) -> str:
        if setting is None:
            return str(node)
        if isinstance(setting, str):
            return f"{node}:{setting}"
        return f"{node}=" + repr(float(setting)).replace("e+", "e").removesuffix(".0")

    return "+".join(sorted(term(*item) for item in regime.items())) or control


class LabelParser:
    """Reads a screen's labels together, since each may show how the others are built."""

    def __init__(self, variables: Iterable[Node], reading: Reading) -> None:
        self.terms = Terms(variables, reading)
        self._separators = self.terms.separators
        self._unassigned = [text_of(label) for label in as_list(reading.unassigned)]
        self._empty_is_control = "" in map(text_of, reading.control_labels)
        self._parts: dict[str, set[Term]] = {}
        self._has_pattern = bool(reading.pattern)
        self._short_controls = {fold(label) for label in reading.control_labels} - {""}

    def parse(self, labels: Sequence[str]) -> list[Regime | None]:
        """Each label's regime, or None if it is unassigned."""
        labels = list(map(self._unbracketed, labels))
        assigned = {label for label in labels if label and not self._is_unassigned(label)}
        assigned.discard(_NO_TARGETS)
        if too_long := [label for label in sorted(assigned) if len(label) > LONGEST_LABEL]:
            raise InputError(
                f"the label {too_long[0][:30]!r}... has over {LONGEST_LABEL:,} characters; "
                "check that targets= names the column of labels"
            )
        self._learn_names([label for label in sorted(assigned) if not self._readings(label)])
        readings = {label: self._readings(label) for label in sorted(assigned)}
        regimes: dict[str, Regime] = {_NO_TARGETS: CONTROL}
        regimes |= {label: self._choose(label, found) for label, found in readings.items()}
        self._check_whole_names(list(readings))
        if self._empty_is_control:
            regimes[""] = CONTROL
        return [regimes.get(label) for label in labels]

    def _unbracketed(self, label: str) -> str:
        """A set or list of nodes, as pandas saves it, in the form A+B."""
        found = words.COLLECTION.fullmatch(label[: LONGEST_LABEL + 1])
        if found is None or label in self.terms.measured.exact:
            return label
        return "+".join(name.strip(" '\"") for name in found["names"].split(",")) or _NO_TARGETS

    def _is_unassigned(self, label: str) -> bool:
        if any(matches(label, pattern) for pattern in self._unassigned):
            return True
        return label.casefold() in words.UNASSIGNED and self.terms.name(label) is None

    def _learn_names(self, labels: list[str]) -> None:
        """Take what is left of these labels as the names of unmeasured targets."""
        pieces = {
            piece
            for label in labels
            for piece in self._pieces(label)
            if not _is_filler(piece, label)
        }
        # Short names come first, so that A_B can be read once A and B have been seen alone.
        for piece in sorted(pieces, key=lambda piece: (len(piece), piece)):
            if self._part(piece):
                continue
            for name in self.terms.new_names(piece):
                if self.terms.name(name) is None:
                    self._check_new(name, piece)
                    self.terms.unmeasured.add(name)
                    self._parts.clear()

    def _pieces(self, label: str) -> list[str]:
        """The label cut at its separators, but not inside known names or at a strand's sign."""
        tokens = re.split(f"({'|'.join(map(re.escape, self._separators))})", label)
        pieces, start = [], 0
        while start < len(tokens):
            ends = range(min(len(tokens), start + 16) | 1, start, -2)
            spans = ((end, "".join(tokens[start:end]).strip()) for end in ends)
            end, piece = next(
                (
                    span
                    for span in spans
                    if self.terms.may_be_one(span[1]) and self._single(span[1])
                ),
                (start + 1, tokens[start].strip()),
            )
            if not piece or piece[-1] == "_":
                return [label]
            pieces.append(piece)
            start = end + 1
        return pieces

    def _check_new(self, name: str, label: str) -> None:
        folded = name.casefold()
        if folded in words.DOUBTFUL or folded.rstrip("0123456789") in self._short_controls:
            raise InputError(
                f"the label {label!r} names no variable, and could be a control, a target or "
                f"no label at all; list it in control= or unassigned=, or map {name} to itself "
                "with aliases= if it is a target"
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
        tokens = [token.strip("-") for token in re.split(r"[^\w\-]+|_", name)]
        # The g of gA may mark a guide, but gp130 is a name.
        bare = [token[1:] for token in tokens if token[:1] == "g" and token[1:2].isupper()]
        inside = [token for token in tokens + bare if self._is_variable(token)]
        sides = name.split("-")
        if len(sides) > 1 and all(map(self._is_variable, sides)):
            inside = sides
        if not self._has_pattern and inside:
            raise InputError(
                f"the label {label!r} holds the variable {inside[0]!r}, but could be that target "
                "with an affix, several targets or one other; give the text between two targets "
                "with separator=, the form of a label with pattern=, or its meaning with aliases="
            )
        if not self._has_pattern and len(tokens) > 1 and any(map(self.terms.is_control, tokens)):
            raise InputError(
                f"the label {label!r} could be a control, or a target beside one; list it in "
                "control=, or give the text between two targets with separator="
            )

    @cached_property
    def _by_letters(self) -> dict[str, str]:
        return {_letters(text): text for text in self.terms.measured.exact if _letters(text)}

    def _is_variable(self, text: str) -> bool:
        return not text.isdigit() and self.terms.measured.find(text) is not None

    def _readings(self, label: str) -> set[Term]:
        """Up to two ways of reading a label as known names."""
        whole = self.terms.name(label)
        if whole is not None and (whole == () or "+" not in label or self.terms.has_alias(label)):
            return {whole}
        return self._splits(
            label,
            self._separators,
            lambda piece: self._part(piece) or ({()} if _is_filler(piece, label) else set()),
        )

    def _part(self, text: str) -> set[Term]:
        if text not in self._parts:
            self._parts[text] = self._read_part(text)
        return self._parts[text]

    def _read_part(self, text: str) -> set[Term]:
        if (whole := self.terms.name(text)) is not None:
            return {whole}
        if self._has_pattern or len(self._separators) > 1:
            return self._single(text)
        joined = self._splits(text, words.JOINERS, self._single, least=2)
        if ":" in text:
            joined |= self._splits(text, ":", self._measured, least=2)
        return self._single(text) | joined

    def _single(self, text: str) -> set[Term]:
        term = self.terms.known(text)
        return set() if term is None else {term}

    def _measured(self, text: str) -> set[Term]:
        # Settings are written in lower case, so A:b is never taken for a pair.
        return self._single(text) if text != text.casefold() and self._is_variable(text) else set()

    def _splits(
        self, text: str, separators: Iterable[str], read: Callable[[str], set[Term]], least: int = 1
    ) -> set[Term]:
        """Up to two ways of cutting text at separators into at least `least` readable pieces."""
        cuts = [found.span() for found in re.finditer("|".join(map(re.escape, separators)), text)]
        starts = [0, *(end for _, end in cuts)]
        ends = [*(start for start, _ in cuts), len(text)]
        # ways[n] reads the text before starts[n].
        ways: list[set[Term]] = [set() for _ in range(len(ends) + 1)]
        ways[0].add(())
        for first, start in enumerate(starts):
            for last in range(first, len(ends) if ways[first] else 0):
                if last > first and not self.terms.may_be_one(text[start : ends[last]]):
                    break
                if least > 1 and first == 0 and last == len(cuts):
                    continue
                piece = text[start : ends[last]].strip()
                for term in read(piece) if piece else ():
                    for before in ways[first]:
                        if len(ways[last + 1]) < 2:
                            ways[last + 1].add(tuple(dict.fromkeys(before + term)))
        return ways[-1]

    def _choose(self, label: str, found: set[Term]) -> Regime:
        if not found:
            raise InputError(
                f"cannot read the label {label!r}; give its form with pattern=, its meaning with "
                "aliases=, or list it in control= or unassigned="
            )
        regimes = {_regime(label, term) for term in found}
        if len(regimes) > 1:
            raise InputError(
                f"the label {label!r} could be {' or '.join(sorted(map(repr, regimes)))}; give "
                "its form with pattern= or separator=, or its meaning with aliases="
            )
        return regimes.pop()

    def _check_whole_names(self, labels: list[str]) -> None:
        """A variable called A_B is in doubt where other labels join two targets with `_`."""
        names = self.terms.measured.exact
        for joiner in set(words.JOINERS).union(self._separators[1:]):
            pairs = [
                label
                for label in labels
                if joiner in label
                and "+" not in label
                and any(self._splits(label, [joiner], self._single, least=2))
            ]
            doubtful = [
                label
                for label in pairs
                if label in names and self.terms.name(label) and not self.terms.has_alias(label)
            ]
            if doubtful and (len(doubtful) < len(pairs) or joiner in self._separators):
                raise InputError(
                    f"the label {doubtful[0]!r} could be one variable or two joined by "
                    f"{joiner!r}; say which with aliases="
                )


def _is_filler(piece: str, label: str) -> bool:
    """Whether a piece is the ctrl of A+ctrl, which is no target, whatever control= says."""
    return piece != label and piece.casefold() in words.CONTROLS


def _letters(text: str) -> str:
    return re.sub(r"[ ._\-]", "", fold(text))


def _regime(label: str, term: Term) -> Regime:
    """Two guides for one target in one row are one intervention, but two values are a mistake."""
    settings: dict[Node, list[Setting]] = {}
    for node, setting in term:
        settings.setdefault(node, []).append(setting)
    for node, found in settings.items():
        if len(found) > 1 and not all(isinstance(setting, str) for setting in found):
            raise InputError(
                f"the label {label!r} sets {node!r} to {listed(found)} at once; keep one of them"
            )
    return Regime(
        {
            node: found[0] if len(found) == 1 else " and ".join(sorted(map(str, found)))
            for node, found in settings.items()
        }
    )
