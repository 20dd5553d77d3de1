"""Estimates and tests against statsmodels, on designs small enough to write out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import knockdag as kd
from knockdag.effects import estimate_shifts, run_variance

KNOCKOUT = "C(ko, Treatment('ctrl'))"


def design(seed, nrows=240):
    """Two drugs, unevenly spread over three days, the last of which has no control."""
    rng = np.random.default_rng(seed)
    ko = rng.choice(["ctrl", "drugA", "drugB"], nrows)
    day = np.where(ko == "ctrl", rng.integers(2, size=nrows), rng.integers(3, size=nrows))
    table = pd.DataFrame({"ko": ko, "day": day, "phase": rng.choice(["G1", "S"], nrows)})
    table["age"] = rng.normal(size=nrows) + (ko == "drugA")
    mean = 0.4 * (ko == "drugA") + 0.3 * day + 0.3 * table.age + 0.2 * (table.phase == "S")
    return table, mean.to_numpy(), rng


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gaps", [False, True])
def test_differences_are_those_of_least_squares(seed, gaps):
    table, mean, rng = design(seed)
    table["y"] = np.where(gaps & (rng.random(len(mean)) < 0.15), np.nan, rng.normal(mean))
    found = kd.effects(table, "ko", batch="day", covariates=["age", "phase"]).to_frame()
    fit = smf.ols(f"y ~ {KNOCKOUT} + C(day) + age + phase", table).fit()
    names = [f"{KNOCKOUT}[T.{source}]" for source in found.source]
    np.testing.assert_allclose(found.effect, fit.params[names], atol=1e-5)
    # With gaps, the error of the adjustment is that of the whole design, scaled.
    widths = np.diff(fit.conf_int().loc[names]).ravel()
    np.testing.assert_allclose(found.high - found.low, widths, rtol=0.04 if gaps else 1e-5)
    if not gaps:
        np.testing.assert_allclose(found.pvalue, fit.pvalues[names], rtol=1e-4)
        np.testing.assert_allclose(found.qvalue, stats.false_discovery_control(found.pvalue))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gaps", [False, True])
def test_fold_changes_are_those_of_poisson_regression(seed, gaps):
    table, mean, rng = design(seed, 900)
    table["y"] = np.where(gaps & (rng.random(900) < 0.1), np.nan, rng.poisson(np.exp(1 + mean)))
    found = kd.effects(table, "ko", batch="day", covariates=["age", "phase"])
    formula = f"y ~ {KNOCKOUT} + C(day) + age + phase"
    fit = smf.glm(formula, table, family=sm.families.Poisson()).fit()
    names = [f"{KNOCKOUT}[T.{source}]" for source in found.sources]
    np.testing.assert_allclose(found.effect[:, 0], fit.params[names], atol=3e-4)
    np.testing.assert_allclose(found.stderr[:, 0], fit.bse[names], rtol=0.15)


@pytest.mark.parametrize("controls", [0, 30])
def test_many_targets_in_each_row_are_a_regression(controls):
    rng = np.random.default_rng(0)
    mask = rng.random((400, 12)) < 0.25
    mask[np.arange(400), rng.integers(12, size=400)] = True
    mask[:controls], age = False, rng.normal(size=400)
    y = rng.normal(mask @ rng.normal(size=12) + age)
    targets = [{f"drug{chr(65 + k)}" for k in np.flatnonzero(row)} for row in mask]
    screen = kd.read_screen(y[:, None], targets, covariates={"age": age})
    found, fit = kd.effects(screen), sm.OLS(y, np.c_[mask, age, np.ones(400)]).fit()
    np.testing.assert_allclose(found.effect[:, 0], fit.params[:12], atol=1e-7)
    np.testing.assert_allclose(found.stderr[:, 0], fit.bse[:12], rtol=0.03)
    assert len(estimate_shifts(screen).units) == 13


def test_summaries_give_what_their_rows_give():
    table, mean, rng = design(0)
    table["y"], table["z"] = rng.normal(mean), rng.normal(size=len(mean))
    summaries = table.groupby("ko")[["y", "z"]].agg(["mean", "std", "count"])
    found, wanted = kd.effects(summaries, "ko"), kd.effects(table[["ko", "y", "z"]], "ko")
    pd.testing.assert_frame_equal(found.to_frame(), wanted.to_frame())


def test_run_variance_is_found_from_repeats_and_only_where_there_is_some():
    rng = np.random.default_rng(0)
    variances, sets = rng.uniform(0.5, 2, (12, 200)), np.repeat([0, 1, 2], 4)
    means = rng.normal(10.0 * sets[:, None], np.sqrt(variances))
    assert not run_variance(means, variances, sets).any()
    found = run_variance(means + rng.normal(0, 2, means.shape), variances, sets)
    assert np.median(found) == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_skewed_and_correlated_covariates_of_counts(seed):
    table, mean, rng = design(seed, 900)
    table["twin"], table["size"] = rng.normal(table.age, 0.2), rng.lognormal(size=900)
    table["both"] = table.age * table["size"]
    table["y"] = rng.poisson(np.exp(mean + 0.6 * table.twin + np.log1p(table["size"])))
    covariates = ["age", "twin", "size", "both", "phase"]
    found = kd.effects(table, "ko", batch="day", covariates=covariates, transform="counts")
    formula = f"y ~ {KNOCKOUT} + C(day) + {' + '.join(covariates)}"
    fit = smf.glm(formula, table, family=sm.families.Poisson()).fit()
    names = [f"{KNOCKOUT}[T.{source}]" for source in found.sources]
    np.testing.assert_allclose(found.effect[:, 0], fit.params[names], atol=1e-3)
