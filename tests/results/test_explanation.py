import re

import pytest

import knockdag as kd
from tests.results.made_up import chain, discovery


def test_a_rejected_pair_cites_both_contrasts_and_the_route():
    assert chain(None).explain("a", "c").splitlines() == [
        "a -> c is absent: no direct effect was found.",
        "Basis: made up.",
        "Effect: 0 in c per unit of a (from exact means).",
        "From control to do(a=5): a changed by +4 and c changed by -4.",
        "With b held, from do(b=5) to do(a=5, b=5): a changed by +4 and c did not change.",
        "The graph leads from a to c through other nodes: a -> b -> c.",
    ]


def test_sampled_evidence_comes_with_its_uncertainty():
    found = chain()
    text = found.explain("a", "b")
    assert "+0.5 in b per unit of a (95% interval 0.4 to 0.6; p = 1e-09)" in text
    change, error = map(
        float, re.search(r"b changed by (\S+) \(standard error (\S+);", text).groups()
    )
    assert abs(change - 2) < 4 * error < 0.2
    assert "too small" in found.explain("a", "c")


def test_a_pair_that_could_not_be_told_is_not_called_absent():
    text = chain(confounded={("d", "c")}).explain("d", "c")
    assert text.startswith("d -> c is unresolved, and left out")
    assert "No experiment targeted d." in text
    assert "hidden cause" in text


def test_an_unlisted_pair_names_the_arc_the_other_way():
    assert "The graph has the direct arc b -> c." in chain().explain("c", "b")


@pytest.mark.parametrize(("pair", "cause"), [("aB", "did you mean 'b'"), ("aa", "itself")])
def test_a_bad_pair_is_refused(pair, cause):
    with pytest.raises(kd.InputError, match=cause):
        chain(None).explain(*pair)


def test_the_views_give_the_warnings_and_stay_short():
    arcs = {("<b>", node): "inferred" for node in range(1000)}
    found = discovery(["<b>", *range(1000)], arcs, feedback=[{1, 2}], unmoved={3}, notes=["a & b"])
    text, html = repr(found), found._repr_html_()
    for line in ("1,000 inferred", "Feedback among {1 and 2}", "moved 3", "990 more"):
        assert line in text
        assert line in html
    assert len(text.splitlines()) < 25
    assert "<b>" not in html
    assert "a &amp; b" in html
