import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nervure import InputError, Sample
from nervure.groups import agreement, contrast, holm
from nervure.groups.differences import pooled_error
from nervure.groups.doubts import outlier_scores
from nervure.groups.family import adjust, compare_measures, group_pairs
from nervure.groups.measures import Stratum, measures_of
from nervure.groups.multiplicity import error_shares
from nervure.groups.subjects import Observation, subject_measures

SECTION = Stratum("skin", geometry="section")


def section(group, subject, crossings, length=1.0, day=None, **covariates):
    values = {"density": crossings / length, "junction_length_mm": length}
    return Observation(Sample(group, f"{group}{subject}"), SECTION, values, day, covariates)


@pytest.mark.parametrize(("sizes", "spreads"), [((6, 6), (1, 3)), ((12, 4), (1, 3)), ((12, 4), (3, 1))])
def test_contrast_is_the_more_cautious_of_scipys_two_t_tests(sizes, spreads):
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, spreads[0], sizes[0]), rng.normal(1, spreads[1], sizes[1])
    found = contrast([*a, *b], np.repeat([False, True], sizes))
    cautious = max((stats.ttest_ind(b, a, equal_var=equal) for equal in (True, False)), key=lambda test: test.pvalue)
    assert found.p_value == pytest.approx(cautious.pvalue)
    assert found.interval() == pytest.approx(tuple(cautious.confidence_interval()))
    student = pooled_error([stats.sem(a), stats.sem(b)], sizes)
    assert student.p_value(found.difference) == pytest.approx(stats.ttest_ind(a, b).pvalue)
    pooled = np.sqrt((a.var() * len(a) + b.var() * len(b)) / (sum(sizes) - 2))
    assert found.hedges_g == pytest.approx((b.mean() - a.mean()) / pooled * (1 - 3 / (4 * sum(sizes) - 9)))


def test_covariates_match_a_formula_fit_and_remove_confounding():
    from statsmodels.formula.api import ols

    rng, second = np.random.default_rng(1), np.arange(40) >= 20
    age, sex = rng.normal(50, 8, 40) + 12 * second, rng.choice(["f", "m"], 40)
    y = 30 - 0.3 * age + 2 * (sex == "f") + rng.normal(0, 0.5, 40)
    found = contrast(y, second, {"age": age, "sex": sex, "months": 12 * age})
    fitted = ols("y ~ g + age + sex", pd.DataFrame({"y": y, "g": 1 * second, "age": age, "sex": sex})).fit()
    assert found.difference == pytest.approx(fitted.params["g"])
    assert found.errors[1] == pytest.approx((fitted.bse["g"], fitted.df_resid))
    assert contrast(y, second).p_value < 0.001 < 0.05 < found.p_value


def test_covariates_that_the_design_cannot_bear_are_named():
    y, second = [1, 2, 3, 5, 6, 8.0], np.arange(6) > 2
    covariates = {
        "cage": list("aabccd"),
        "age": [1, 5, 2, 4, 3, np.nan],
        "weight": [3, 1, 4, 1, 5, 9],
        "lab": ["x"] * 6,
    }
    found = contrast(y, second, covariates)
    assert (found.covariates, found.subjects) == (("age",), (3, 2))
    assert found.unused == {"cage": "it cannot be told apart from the group", "weight": "there are too few subjects"}


def test_shared_names_give_scipys_paired_test_in_any_order():
    rng, second = np.random.default_rng(5), np.arange(16) > 7
    before, order, age = rng.normal(0, 3, 8), rng.permutation(8), rng.uniform(30, 70, 8)
    after = before + rng.normal(1, 0.5, 8)
    values, names = np.r_[before, after[order]], np.r_[np.arange(8), order]
    covariates = {"weight": age[names], "day": second * rng.uniform(28, 32, 16)}
    found, expected = contrast(values, second, covariates, names=names), stats.ttest_rel(after, before)
    assert (found.p_value, *found.interval()) == pytest.approx((expected.pvalue, *expected.confidence_interval()))
    assert (found.pairs, found.covariates, [*found.unused]) == (8, ("weight",), ["day"])
    values[0] = np.nan
    assert contrast(values, second, names=names).p_value < 0.01 < 0.1 < contrast(values, second).p_value
    assert contrast([0, 0, 0, 0, 1, 1, 1, 2], second[4:12], exposures=np.ones(8), names=[*"abcd" * 2]).p_value > 0.05


@pytest.mark.parametrize("shared", [0, 3])
def test_partly_paired_groups_hold_the_level_whether_or_not_a_name_means_one_subject(shared):
    rng, names, second = np.random.default_rng(6), np.r_[:8, :3, 8:13], np.arange(16) > 7
    draws = (shared * rng.normal(size=13)[names] + rng.normal(size=16) for _ in range(500))
    assert 0.02 < np.mean([contrast(y, second, names=names).p_value < 0.05 for y in draws]) < 0.07


def test_a_covariate_in_which_the_groups_do_not_overlap_is_named():
    ages = {"age": [3, 3.2, 2.9, 3.1, 24, 23, 25, 24]}
    assert contrast([9, 8, 9, 10, 4, 5, 3, 5], np.arange(8) > 3, ages).apart == ("age",)


def test_small_counts_that_agree_by_chance_are_no_difference():
    second = np.arange(6) > 2
    assert contrast([0, 0, 0, 1, 1, 1], second, exposures=np.ones(6)).p_value > 0.1
    assert contrast([0, 0, 0, 48, 52, 50], second, exposures=np.ones(6)).p_value < 0.01
    with pytest.raises(InputError, match="does not vary"):
        contrast(np.zeros(6), second, exposures=np.ones(6))
    with pytest.raises(InputError, match="two subjects"):
        contrast([1, np.nan, np.nan, 1, 2, 3], second)


@pytest.mark.parametrize("sizes", [(3, 3), (30, 6)])
def test_skewed_subjects_hold_a_level_of_one_percent(sizes):
    rng, second = np.random.default_rng(2), np.repeat([False, True], sizes)
    p = np.array([contrast(rng.lognormal(0, 0.7, sum(sizes)), second).p_value for _ in range(1500)])
    assert (p < 0.01).mean() <= 0.012


def test_the_interval_of_g_covers_the_truth():
    rng, second = np.random.default_rng(3), np.arange(16) > 7
    intervals = np.array([contrast(rng.normal(size=16) + 1.5 * second, second).g_interval for _ in range(600)])
    assert 0.93 <= ((intervals[:, 0] < 1.5) & (intervals[:, 1] > 1.5)).mean() <= 0.985


def test_holm_matches_statsmodels_and_closed_testing():
    from itertools import combinations

    from statsmodels.stats.multitest import multipletests

    p, weights = np.array([0.02, 0.001, 0.3, 0.011, 0.04]), error_shares([True, False, False, False, False])
    assert holm(p) == pytest.approx(multipletests(p, method="holm")[1])
    assert weights == pytest.approx([0.5, 0.125, 0.125, 0.125, 0.125])
    subsets = [list(rows) for size in range(1, 6) for rows in combinations(range(5), size)]
    closed = [max(min(p[s] * weights[s].sum() / weights[s]) for s in subsets if row in s) for row in range(5)]
    assert holm(p, weights) == pytest.approx(closed)
    assert adjust([]) == []


def test_icc_matches_a_two_way_analysis_of_variance():
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    automatic, manual = np.array([9, 6, 8, 7, 10, 6]), np.array([5, 3, 6, 2, 6, 4])
    table = pd.DataFrame({"y": [*automatic, *manual], "row": [*range(6)] * 2, "rater": [0] * 6 + [1] * 6})
    rows, raters, error = anova_lm(ols("y ~ C(row) + C(rater)", table).fit())["mean_sq"]
    found = agreement([*automatic, 4], [*manual, np.nan])
    assert found.icc == pytest.approx((rows - error) / (rows + error + 2 * (raters - error) / 6))
    assert found.bias_interval == pytest.approx(tuple(stats.ttest_rel(automatic, manual).confidence_interval()))
    assert found.limits[1] == pytest.approx(found.bias + 1.96 * np.std(automatic - manual, ddof=1))
    repeated = agreement(np.repeat(automatic, 5), np.repeat(manual, 5), np.repeat(range(6), 5))
    assert repeated.bias_interval == pytest.approx(found.bias_interval)
    assert agreement(manual, manual).icc == 1
    assert np.isnan(agreement([0, 0, 0], [0, 0, 0]).icc)


def test_a_subjects_density_is_its_total_over_its_total():
    [density] = subject_measures([section("a", 1, 10, 1), section("a", 1, 0, 4), section("b", 1, 3, 2)])
    assert density.values.tolist() == [2, 1.5]
    assert density.exposures.tolist() == [5, 2]


def test_many_samples_of_one_subject_make_no_test():
    samples = [section(group, 1, count + k % 3) for group, count in [("a", 5), ("b", 50)] for k in range(20)]
    tests, notes = compare_measures(SECTION, subject_measures(samples), [("a", "b")])
    assert not tests
    assert "two subjects or more" in notes[0]


def test_visits_give_a_level_and_a_slope_and_missed_visits_fake_no_difference():
    rng = np.random.default_rng(4)

    def tested(slopes, days):
        samples = [
            section(group, s, 100 * (start + slopes[group] * day + rng.normal(0, 0.2)), 100, day)
            for group in "ab"
            for s, start in enumerate(rng.normal(40, 0.5, 8))
            for day in days(group, s)
        ]
        return compare_measures(SECTION, subject_measures(samples), [("a", "b")])[0]

    _, slope = tested({"a": 0, "b": -0.5}, lambda group, s: (0, 10, 20))
    assert (slope.measure.name, slope.subjects) == ("density_change_per_day", (8, 8))
    assert slope.interval[0] < -0.5 < slope.interval[1] < -0.4
    level, slope = tested({"a": -1, "b": -1}, lambda group, s: (0, 10, 20)[: 2 if (group == "a") == (s > 1) else 3])
    assert level.contrast.covariates == ("day",)
    assert level.values[0] - level.values[1] > 2 > 1 > abs(level.difference)


def test_outliers_are_judged_within_their_group_and_against_counting_noise():
    counts = {"a": [20, 22, 19, 21, 20, 90], "b": [0, 0, 0, 0, 0, 2], "c": [1, 1, 400]}
    samples = [section(group, s, count) for group in counts for s, count in enumerate(counts[group])]
    assert np.flatnonzero(np.abs(outlier_scores(samples, measures_of(SECTION)[0])) > 3.5).tolist() == [5]


def test_a_reference_group_is_compared_with_each_other():
    assert group_pairs("abc") == [("a", "b"), ("a", "c"), ("b", "c")]
    assert group_pairs("abc", "c") == [("c", "a"), ("c", "b")]
