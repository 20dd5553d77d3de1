"""Categorical variables: their categories are compared, never their codes."""

import numpy as np
import pandas as pd
import pytest

import knockdag as kd


def colours(seed, names=("blue", "green", "red")):
    """Knocking out x empties the middle category, which leaves the mean of the codes as it was."""
    rng = np.random.default_rng(seed)
    ko = np.repeat(["ctrl", "x", "y"], 400)
    codes = np.where(ko == "x", rng.choice(3, 1200, p=[0.45, 0.1, 0.45]), rng.choice(3, 1200))
    values = {node: rng.normal(size=1200) - 3 * (ko == node) for node in "xy"}
    alive = rng.random(1200) < np.where(ko == "y", 0.3, 0.6)
    return pd.DataFrame({"ko": ko, **values, "colour": np.array(names)[codes], "alive": alive})


def table_of(frame):
    found = kd.effects(frame, "ko", variables=["x", "y", "colour", "alive"])
    return found, found.to_frame().set_index(["source", "target"])


def test_an_effect_is_the_change_in_a_share():
    frame = colours(0)
    found, table = table_of(frame)
    shares = (frame.colour == "green").groupby(frame.ko).mean()
    row = table.loc["x", "colour"]
    assert row.category == "green"
    assert row.effect == pytest.approx(shares["x"] - shares["ctrl"])
    assert row.qvalue < 1e-6
    assert table.loc["y", "alive"].category is True
    assert table.loc["y", "alive"].effect == pytest.approx(-0.3, abs=0.08)
    assert "colour=green -0.2" in repr(found)
    assert any("are categories" in note for note in found.notes)


def test_the_names_of_the_categories_do_not_matter():
    tables = [table_of(colours(1, list(names)))[1] for names in ("abc", "cab")]
    np.testing.assert_allclose(*(table.drop(columns="category") for table in tables))


def test_the_choice_of_a_category_is_allowed_for():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("abcde"), (3000, 40))).add_prefix("v")
    ko = np.repeat(["ctrl", *frame.columns[:19]], 150)
    table = kd.effects(frame.assign(ko=ko), "ko", variables=list(frame)).to_frame()
    assert 0.015 < (table.pvalue < 0.05).mean() < 0.07
    assert ((table.low * table.high > 0) == (table.pvalue < 0.05)).all()


def test_numbers_that_name_categories_give_the_table_that_names_give():
    numbered, named = (table_of(colours(0, names))[1] for names in ((10, 20, 30), list("abc")))
    np.testing.assert_allclose(*(table.drop(columns="category") for table in (numbered, named)))
    assert numbered.loc["x", "colour"].category == 20


def test_effects_and_learn_agree_on_what_is_a_category():
    frame = colours(0, (0, 1, 2)).assign(count=np.random.default_rng(0).poisson(1, 1200))
    reading = {"data": frame, "targets": "ko", "variables": ["x", "y", "colour", "count"]}
    found = kd.effects(**reading)
    assert list(found.categories) == ["colour"]
    pd.testing.assert_frame_equal(found.to_frame(), kd.learn(**reading).effects.to_frame())
    assert not kd.effects(**reading, transform=False).categories
