import re

import numpy as np
import pandas as pd
import pytest

import knockdag as kd
from tests.results.made_up import chain, discovery


def test_a_rejected_pair_cites_both_contrasts_and_the_route():
    assert chain(None).explain("a", "c").splitlines() == [
        "a -> c is absent: no direct effect was found.",
        "Basis: made up.",
        "Effect: 0 in c per unit of a (from exact means).",
        "With b held, from do(b=5) to do(a=5, b=5): a changed by +4 and c did not change.",
        "With nothing held, from control to do(a=5): a changed by +4 and c changed by -4.",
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


def test_the_deciding_contrast_comes_first():
    model = kd.LinearModel([[0, 1, -1], [0, 0, 1], [0, 0, 0]], nodes=["a", "b", "c"])
    effect, deciding, plain = kd.kric(model, k=2).explain("a", "c").splitlines()[2:5]
    assert effect.startswith("Effect: -")
    assert deciding.startswith("Decided with b held, from do(b=")
    assert plain.startswith("With nothing held, from control")


def test_only_the_deciding_test_gives_p_values():
    def widening(do, nsamples, seed):
        a, noise = np.random.default_rng(seed).normal(size=(2, nsamples))
        a = np.full(nsamples, do.get("a", a))
        return {"a": a, "b": np.full(nsamples, do.get("b", noise * (1 + abs(a))))}

    found = kd.kric(widening, k=1, nodes=["a", "b"], test="distribution")
    text = found.explain("a", "b")
    pvalues = re.findall(r"(distributions gave )?p [=<] (\S+)\.$", text, re.MULTILINE)
    assert "Effect on the mean" in text
    assert len(pvalues) == len(re.findall(r"p [=<]", text)) > 1
    assert all(named and float(pvalue) < 1e-20 for named, pvalue in pvalues)


def plates(offset):
    model = kd.LinearModel.from_arcs({("a", "b"): 0.8, ("b", "c"): 0.7, ("a", "c"): 0.4})
    regimes = [{}, {"a": -2}, {"b": -2}, {"c": -2}] * 2
    return pd.concat(
        pd.DataFrame(model.sample(100, do, seed=n) + offset * (n // 4), columns=model.nodes).assign(
            ko="+".join(do) or "ctrl", plate=f"p{n // 4}"
        )
        for n, do in enumerate(regimes)
    )


def test_a_batch_that_was_found_counts_as_one_that_was_named():
    found, named = (kd.learn(plates(3), "ko", batch=batch) for batch in (None, "plate"))
    assert found.explain("a", "b") == named.explain("a", "b")
    assert [one.label for one in kd.plan(found)] == [one.label for one in kd.plan(named)]


def test_contrasts_are_on_the_scale_of_the_fit():
    logs = plates(0)
    raw = logs.assign(**np.exp(logs[["a", "b", "c"]]))
    found, expected = kd.learn(raw, "ko", transform="log"), kd.learn(logs, "ko")
    assert found.explain("a", "b").replace("log ", "") == expected.explain("a", "b")
    assert "log b changed by -2.3" in kd.learn(raw, "ko").explain("a", "b")
