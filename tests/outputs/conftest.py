import itertools

import pytest

from tests.results.made_up import discovery

AWKWARD = [
    "=A1",
    "<b>",
    '</script><img src=x onerror="document.title=1">',
    'say "hi", \\N\\',
    "&amp;",
    "$x^$",
    "NA",
    "β -> γ",
]


@pytest.fixture
def awkward():
    """A chain whose labels mean something in one format or another."""
    return discovery(AWKWARD, dict.fromkeys(itertools.pairwise(AWKWARD), "direct"))
