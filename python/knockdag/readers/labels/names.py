"""Match text to names in spite of letter case and stray spaces."""

from __future__ import annotations

import fnmatch
import re
import unicodedata
from collections.abc import Iterable

from knockdag.support.checks import InputError
from knockdag.support.labels import Node, hint, listed, plain, without_text_mark

_TIDY = re.compile(r"\w[!-~]*", re.ASCII)
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))


def text_of(value: object) -> str:
    """A cell as tidy text; empty if it is missing."""
    value = plain(value)
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if value != value else str(int(value) if value.is_integer() else value)
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if not text.isalnum() and not _TIDY.fullmatch(text):
        text = without_text_mark(" ".join(text.translate(_INVISIBLE).split()))
    return text


def fold(value: object) -> str:
    if isinstance(value, str) and value.isascii() and value.isidentifier():
        return value.lower()
    return unicodedata.normalize("NFKC", text_of(value)).casefold()


def matches(text: str, pattern: str) -> bool:
    """Whether text fits a pattern in which only `*` is special, whatever the letter case."""
    return fnmatch.fnmatchcase(text.casefold(), re.sub(r"[\[?]", r"[\g<0>]", pattern.casefold()))


class Names:
    """Names to look text up in: as it is written, or failing that in any letter case."""

    def __init__(self, names: Iterable[Node] = ()) -> None:
        self.exact: dict[str, Node] = {}
        self._folded: dict[str, list[Node]] = {}
        self.longest = self.most_pluses = 0
        for name in names:
            self.add(name)

    def add(self, name: Node) -> None:
        if (text := text_of(name)) and text not in self.exact:
            self.exact[text] = name
            self._folded.setdefault(fold(text), []).append(name)
            self.longest = max(self.longest, len(text))
            self.most_pluses = max(self.most_pluses, text.count("+"))

    def find(self, text: str) -> Node | None:
        if text in self.exact:
            return self.exact[text]
        found = self._folded.get(fold(text), ())
        if len(found) > 1:
            raise InputError(f"{text!r} could be any of {listed(found)}; write it as one of them")
        return found[0] if found else None

    def hint(self, text: str) -> str:
        """The remedy for text that is none of the names."""
        first = {folded: names[0] for folded, names in self._folded.items()}
        return hint(text, first, self.exact.values())
