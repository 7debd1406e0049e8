"""Pooling, and tests between groups and against randomness."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import nervure as nv
from nervure import Curve, InputError, PointPattern, Sample, Study
from nervure.core.kernels import threads
from nervure.core.network import Network, NetworkPattern
from nervure.spatial import Statistic, check, compare, envelope_test, summarize
from nervure.spatial.comparison import METHODS, anova_curves
from nervure.spatial.contrasts import group_moments, relabel, welch_scores

levels = runpy.run_path(Path(__file__).parents[2] / "benchmarks/levels.py")
Group = levels["Group"]


def simulate(*groups, seed=0):
    return levels["simulate"](groups, np.random.default_rng(seed))


@pytest.mark.parametrize("kind", ["means", "contrasts"])
@pytest.mark.parametrize("measure", ["erl", "area"])
def test_functional_anova_against_get(kind, measure, reference):
    results, table = reference("fanova_results.json"), reference("fanova_curves")
    labels = np.vstack([results["labels"], reference("fanova_permuted_labels")]) - 1
    curves = anova_curves(table.to_numpy().T[1:], labels, results["levels"], contrasts=kind == "contrasts")
    observed = [Curve(table.r, draws[0], draws[0], 0, name) for name, draws in curves.items()]
    envelope = envelope_test(observed, [draws[1:] for draws in curves.values()], measure=measure)
    assert envelope.p_value == pytest.approx(results[f"{kind}_{measure}"]["p"], abs=1e-12)
    for curve in envelope.curves:
        part = results[f"{kind}_{measure}"]["parts"][curve.name.replace(" − ", "-")]
        assert_allclose([curve.values, curve.low, curve.high], [part["obs"], part["lo"], part["hi"]], 0, 1e-14)


@pytest.mark.parametrize(("method", "key"), [("studentised", "T"), ("studentised-mean", "Tbar")])
def test_studentised_test_against_spatstat(method, key, data, reference):
    expected = reference("studpermu_pyramidal.json")
    study = nv.io.read_points(data / "patterns/pyramidal.csv", windows=data / "patterns/pyramidal_windows.csv")
    large = Study({key: pattern for key, pattern in study.patterns.items() if len(pattern) >= 20})
    result = compare(large, Statistic("K", expected["r"], "isotropic"), method=method, permutations=4999, rng=0)
    assert result.statistic == pytest.approx(expected[key]["statistic"], rel=1e-12)
    assert result.p_value == pytest.approx(expected[key]["p_monte_carlo"], abs=0.008)


def test_scores_follow_welchs_test():
    values, labels = np.random.default_rng(0).normal(size=(14, 50)), np.repeat([0, 1], [9, 5])[None]
    scores = welch_scores(*group_moments(values, np.ones(14), labels))[0]
    expected = stats.ttest_ind(values[:9], values[9:], equal_var=False, alternative="less").pvalue
    assert_allclose(scores, stats.norm.ppf(expected), atol=0.01)


def test_few_subjects_are_relabelled_in_every_way_once():
    groups = np.array([0, 1, 0, 2, 1, 2, 2])
    labels = relabel(groups, 999, np.random.default_rng(0))
    assert len(np.unique(labels, axis=0)) == len(labels) == 210
    assert_array_equal(labels[0], groups)
    assert (np.sort(labels) == np.sort(groups)).all()


def test_levels_with_very_different_subjects():
    """A short run of benchmarks/levels.py. The bounds are three standard errors around 5%."""
    groups = [Group(7, None, 40, variation=0.5)] * 2
    rates = levels["comparison_rates"](groups, ["robust", "anova", "studentised"], 200, np.random.default_rng(1))
    assert all(0.5 <= rate <= 9.5 for rate in rates)


def test_the_default_holds_its_level_where_permutation_fails():
    groups = [Group(24, 1, 200, None), Group(8, 1, 25, None)]
    robust, anova = levels["comparison_rates"](groups, ["robust", "anova"], 200, np.random.default_rng(1))
    assert 0.5 <= robust <= 9.5 < 30 < anova


def test_level_of_check_and_coverage_of_bands():
    assert 0.5 <= levels["check_rate"]("erl", 200, np.random.default_rng(1)) <= 9.5
    assert 89 <= levels["band_coverage"](8, 200, np.random.default_rng(1)) <= 99


@pytest.mark.parametrize("method", METHODS)
def test_a_planted_difference_is_found_on_any_number_of_threads(method):
    study = simulate(Group(8, 2), Group(8, 2, spread=25))
    with threads(1):
        result = compare(study, method=method, permutations=499, rng=1)
    assert result.p_value < 0.02
    assert result.p_value == compare(study, method=method, permutations=499, rng=1).p_value
    assert result.envelope is None or result.envelope.departures()[0]["from"] < 25


@pytest.mark.parametrize("method", METHODS)
def test_many_samples_cannot_make_up_for_few_subjects(method):
    result = compare(simulate(Group(3, 10), Group(3, 10, spread=None)), method=method, rng=0)
    assert result.p_value == pytest.approx(0.1)
    assert "too small for any p below 0.05" in result.notes[0]


@pytest.mark.parametrize("method", METHODS)
def test_identical_subjects_do_not_differ(method):
    (pattern,) = simulate(Group(1, 1)).patterns.values()
    study = Study({Sample("ab"[i % 2], str(i)): pattern for i in range(13)})
    assert compare(study, method=method, permutations=99, rng=0).p_value == 1


def test_designs_that_cannot_be_compared():
    study = simulate(Group(4, 2), Group(4, 2))
    sites = Study({key._replace(site=f"site {key.sample}"): p for key, p in study.patterns.items()})
    assert list(summarize(sites).groups) == ["g0/site 0", "g0/site 1", "g1/site 0", "g1/site 1"]
    for bad, message in [
        (sites, "several sites"),
        (study.where(group="g0"), "two or more groups"),
        (simulate(Group(4, 2), Group(1, 9)), "one subject"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(bad)
    with pytest.raises(InputError, match="permutations"):
        compare(study, permutations=10**12)


def test_doubts_about_subjects_are_recorded():
    patterns = simulate(Group(5, 1), Group(5, 1)).patterns
    unnamed = Study({Sample(key.group, sample=key.subject): p for key, p in patterns.items()})
    assert "each sample counts as one" in compare(unnamed, permutations=99).notes[0]
    renumbered = Study({Sample(k.group, k.subject[-1]): p for k, p in patterns.items()})
    apart, named = (compare(study, permutations=99, rng=0) for study in (renumbered, patterns))
    assert (apart.subjects, apart.p_value) == ({"g0": 5, "g1": 5}, named.p_value)
    assert "add --paired" in apart.notes[0]
    assert not compare(renumbered, paired=False, permutations=99).notes
    assert "no p below about 0.062" in compare(renumbered, paired=True, permutations=99).notes[0]
    with pytest.raises(InputError, match="there are none"):
        compare(patterns, paired=True)


def test_a_paired_test_finds_a_change_that_unlike_subjects_hide():
    rng, window = np.random.default_rng(0), levels["WINDOW"]

    def pattern(spread):
        points = np.repeat(window.uniform(60, rng), 5, axis=0) + rng.normal(0, spread, (300, window.ndim))
        return PointPattern(points[window.contains(points)], window)

    spreads = np.geomspace(3, 18, 12)
    paired = {Sample(g, str(s)): pattern(k * s) for g, k in [("before", 1), ("after", 1.4)] for s in spreads}
    assert compare(paired, paired=True, permutations=499, rng=0).p_value < 0.02 < 0.1 < compare(paired, rng=0).p_value
    with pytest.raises(InputError, match="no paired test"):
        compare(paired, paired=True, method="anova")


@pytest.mark.parametrize("function", ["K", "L", "pcf", "G", "F", "J"])
def test_samples_with_no_point_or_one_pass_through(function, caplog):
    study, window = simulate(Group(4, 2), Group(4, 2)), levels["WINDOW"]
    sparse = {
        Sample("g0", "0.0", "", "empty"): PointPattern([], window),
        Sample("g1", "bare", "", "1"): PointPattern([[5, 5]], window),
    }
    fuller = Study({**study.patterns, **sparse})
    statistic = Statistic(function, np.linspace(0, 20, 9), bandwidth=3 if function == "pcf" else None)
    result = compare(fuller, statistic, permutations=99, rng=0)
    assert "2 of 18 samples have fewer than two points" in caplog.text
    assert 0 < check(fuller, statistic, simulations=4, rng=0).p_value <= 1
    if function != "F":
        assert result.p_value == compare(study, statistic, permutations=99, rng=0).p_value
        assert_array_equal(result.summary.groups["g1"].values, summarize(study, statistic).groups["g1"].values)
        assert "Subject bare" in " ".join(result.notes)


@pytest.mark.parametrize(("weights", "power"), [("count", 1), ("squared", 2), ("equal", 0)])
def test_l_is_pooled_as_k_from_samples_to_subjects_to_groups(weights, power):
    study, r = simulate(Group(3, None, variation=0.5)), [10, 30]
    curves, counts = [], []
    for key in study.design.subjects:
        own = study.where(subject=key.subject).patterns.values()
        curves.append(np.average([nv.k_function(p, r).values for p in own], 0, [len(p) ** power for p in own]))
        counts.append(sum(map(len, own)))
    expected = np.sqrt(np.average(curves, 0, np.array(counts) ** power) / np.pi)
    assert_allclose(summarize(study, Statistic("L", r), weights=weights).groups["g0"].values, expected)


def test_check_tells_a_clustered_group_from_a_random_one_on_any_number_of_threads():
    study = simulate(Group(3, 2), Group(3, 2, spread=None))
    with threads(1):
        result = check(study, simulations=199, rng=3)
    assert result.p_value == result.groups["g0"].p_value == 1 / 200
    assert result.groups["g1"].p_value > 0.05
    with threads(3):
        assert check(study, simulations=199, rng=3).to_pandas().equals(result.to_pandas())


def test_marks_are_checked_by_shuffling_them_over_the_points():
    (pattern,) = simulate(Group(1, 1)).patterns.values()
    statistic = Statistic("markcorr", mark="size")
    for sizes, rejected in [(np.abs(pattern.points[:, 0] - 160), True), (np.arange(len(pattern)) * 7 % 5, False)]:
        marked = PointPattern(pattern.points, pattern.window, {"size": sizes})
        assert (check(marked, statistic, simulations=199, rng=0).p_value <= 0.05) == rejected


@pytest.mark.parametrize("bunched", [False, True])
def test_spines_are_compared_whatever_the_length_of_their_dendrites(bunched):
    rng, patterns = np.random.default_rng(0), {}
    for index in range(16):
        length = 20 if index % 2 else 200
        places = rng.uniform(0, length, 100)
        if bunched and index % 2:
            places = places // 4 * 4 + places % 1
        network = Network(nv.Graph([[0, 0], [length, 0]], [[0, 1]]))
        patterns[Sample("ab"[index % 2], str(index))] = NetworkPattern(places, network)
    assert (compare(patterns, Statistic("K", np.arange(18)), permutations=499, rng=0).p_value <= 0.05) == bunched


@pytest.mark.parametrize("function", ["K", "pcf", "G"])
@pytest.mark.parametrize("count", [0, 1])
def test_a_small_window_without_a_pair_changes_no_curve(function, count):
    rng, large, small = np.random.default_rng(0), nv.Box((0, 0), (100, 100)), nv.Box((0, 0), (1, 1))
    samples = {nv.Sample("g", "s", "", name): nv.PointPattern(large.uniform(50, rng), large) for name in "ab"}
    more = samples | {nv.Sample("g", "s", "", "c"): nv.PointPattern(small.uniform(count, rng), small)}
    before, after = (nv.spatial.summarize(own, nv.spatial.Statistic(function)).groups["g"] for own in (samples, more))
    assert np.array_equal(before.r, after.r)
    np.testing.assert_allclose(before.values, after.values, rtol=1e-12)
