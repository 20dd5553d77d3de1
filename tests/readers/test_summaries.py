import pandas as pd
import pytest

import knockdag as kd


@pytest.fixture
def stats(table):
    return table.groupby(["target", "plate"]).agg(["mean", "std", "count"])


def part(stats, name):
    return stats.xs(name, axis=1, level=1)


def flat(stats, form):
    return stats.set_axis([form.format(*column) for column in stats], axis=1).reset_index()


def stacked(stats, level, name):
    return (
        stats.stack(level, future_stack=True).rename_axis(["target", "plate", name]).reset_index()
    )


FORMS = {
    "pandas": lambda stats: stats,
    "suffixes": lambda stats: flat(stats, "{0}_{1}"),
    "prefixes": lambda stats: flat(stats, "{1}({0})"),
    "long": lambda stats: stacked(stats, 0, "gene"),
    "rows": lambda stats: stacked(stats, 1, "statistic"),
}


@pytest.mark.parametrize("form", FORMS)
def test_summaries_give_the_moments_of_the_rows(table, stats, form, assert_same, tmp_path):
    data = FORMS[form](stats)
    expected = kd.read_screen(table, "target", batch="plate")
    assert_same(kd.read_screen(data, "target", batch="plate"), expected, 3)
    if form != "pandas":
        data.to_csv(tmp_path / "means.csv")
        assert_same(kd.read_screen(tmp_path / "means.csv", "target", batch="plate"), expected, 3)


def test_separate_tables_are_pooled(table, stats, assert_same):
    means, sd, counts = (part(stats, name) for name in ("mean", "std", "count"))
    screen = kd.read_screen(means, "target", sd=sd.iloc[:, ::-1], counts=counts)
    assert_same(screen, kd.read_screen(table, "target"), 3)
    assert not screen.has_rows


def test_incomplete_summaries_are_refused(stats):
    means, sd = part(stats, "mean"), part(stats, "std")
    with pytest.raises(kd.InputError, match="lacks 'n'"):
        kd.read_screen(means, "target", sd=sd)
    with pytest.raises(kd.InputError, match="but for 'day'"):
        kd.read_screen(flat(stats, "{0}_{1}").assign(day=1), "target")
    with pytest.raises(kd.InputError, match="same order"):
        kd.read_screen(means, "target", sd=sd[::-1], counts=6)
    with pytest.raises(kd.InputError, match="standard deviation of 'lacA' cannot be -"):
        kd.read_screen(means, "target", sd=-sd, counts=6)
    with pytest.raises(kd.InputError, match="cannot be transformed"):
        kd.read_screen(stats, "target", transform="log")


def test_measurements_named_like_summaries_can_be_kept():
    cells = pd.DataFrame({"t": ["ctrl", "x"], "area_mean": [1.0, 2], "area_sd": [3.0, 4]})
    assert kd.read_screen(cells, "t", variables="*").nodes == ("area_mean", "area_sd")
