import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy import stats

import nervure as nv
from nervure.io.points import write_points
from nervure.models import NOC, UCC, Markov, Matern, Poisson, Thomas, TwoStep, fit, simulate_study
from nervure.models.fit_clusters import minimum_contrast
from nervure.models.intervals import differences, jackknife
from nervure.models.observed import ObservedTrees
from nervure.models.pseudolikelihood import Conditionals
from nervure.models.rays import ANGLES, Rays, visible_shares

BOX = nv.Box((0, 0, 0), (320, 432, 50))
WINDOW = BOX.project()
TWO_STEP = TwoStep(4, 4, 1.5, 3, 3, 3.5, 4)
HOLED = nv.Polygon(shapely.box(0, 0, 300, 300) - shapely.box(100, 100, 160, 200) - shapely.box(220, 220, 300, 300))


def study_of(*models, subjects=6, samples=2, window=WINDOW, seed=0):
    bases = None if models[0].own_intensity else Poisson(2.2e-4)
    return simulate_study(*models, subjects=subjects, samples=samples, window=window, bases=bases, rng=seed).study


def assert_near(result, truth, errors=3.5, loosest=0.25):
    for name, value in truth.parameters.items():
        entry = result.uncertain[name]
        assert abs(entry.value - value) < errors * entry.error < errors * loosest * value, name


@pytest.mark.parametrize(
    "case",
    [
        "poisson",
        "noc",
        "ucc",
        "two-step",
        "two-step, as traced",
        "thomas",
        "matern",
        "matern on first branches",
        "markov",
    ],
)
def test_parameters_are_recovered(benchmark_module, case):
    for name, (_, bias, _, coverage) in benchmark_module("models_recovery").recover(case, 2, seed=5).items():
        assert abs(bias) < (0.15 if name in ("size_dispersion", "size_exponent", "hard_core") else 0.07), name
        assert coverage is None or coverage > 0, name


def test_intervals_cover(benchmark_module):
    recovery, rng = benchmark_module("models_recovery"), np.random.default_rng(0)
    covered = []
    for _ in range(25):
        found = fit(recovery.study_of(recovery.CASES["two-step"], rng, subjects=4), "two-step").intervals
        covered += [found[name][0] <= value <= found[name][1] for name, value in TWO_STEP.parameters.items()]
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("truth", [NOC(0.7, 0.8, 3, 14, 2), UCC(3, 2, 3, 14, 3), TwoStep(4, 9, 1.5, 3, 9, 3, 2)])
def test_long_trees_in_a_window_with_holes(truth):
    study = study_of(truth, subjects=25, samples=3, window=HOLED)
    assert_near(fit(study, truth.name), truth, loosest=0.3)


def test_noc_simulated_without_the_library():
    """Bases lie only inside the window here, so no neighbour is hidden; the fit may not assume either way."""
    rng, patterns, sizes = np.random.default_rng(3), {}, np.arange(1, 200)
    pmf = 0.75**sizes / sizes**0.5
    for subject in range(40):
        bases, rows = rng.uniform(0, 320, 30) + 1j * rng.uniform(0, 432, 30), []
        for tree, base in enumerate(bases):
            away = np.angle(base - sorted(bases, key=lambda other: abs(other - base))[1])
            size = rng.choice(sizes, p=pmf / pmf.sum())
            ends = base + rng.gamma(2.5, 12, size) * np.exp(1j * rng.vonmises(away, 1.2, size))
            rows += [(base, "base", tree)] + [(e, "end", tree) for e in ends if 0 < e.real < 320 and 0 < e.imag < 432]
        z, kinds, trees = map(np.array, zip(*rows, strict=True))
        marks = {"kind": kinds, "tree": trees}
        patterns[nv.Sample(subject=str(subject))] = nv.PointPattern(np.column_stack([z.real, z.imag]), WINDOW, marks)
    assert_near(fit(nv.Study(patterns), "noc"), NOC(0.75, 0.5, 2.5, 12, 1.2))


def test_likelihood_far_from_the_border_is_the_plain_one():
    rng, window = np.random.default_rng(0), nv.Box((-5000, -5000), (5000, 5000))
    trees = NOC(0.7, 0.5, 3, 7, 2).grow(rng.uniform(0, 500, (80, 2)), rng=rng)
    result = fit(trees.to_pattern(window), "noc")
    base, exponent, shape, scale, kappa = result.parameters.values()
    bases = trees.bases @ [1, 1j]
    away = bases - bases[np.argsort(abs(bases[:, None] - bases), axis=1)[:, 1]]
    steps, k = (trees.ends @ [1, 1j] - bases[trees.owners]) / (away / abs(away))[trees.owners], np.arange(1, 999)
    pmf = base**k / k**exponent
    expected = np.sum(stats.gamma.logpdf(abs(steps), shape, scale=scale) - np.log(abs(steps)))
    expected += stats.vonmises.logpdf(np.angle(steps), kappa).sum()
    expected += np.log(pmf[trees.sizes - 1] / pmf.sum() * k[:30].cumprod(dtype=float)[trees.sizes - 1]).sum()
    assert result.likelihood.value == pytest.approx(expected)
    assert result.likelihood.aic == pytest.approx(10 - 2 * expected)
    assert (shape, 0, scale) == pytest.approx(stats.gamma.fit(abs(steps), floc=0), rel=1e-3)


def test_aic_picks_the_true_structure():
    for truth, wrong in [(NOC(0.8, 0.6, 3, 7, 2), "ucc"), (UCC(3.5, 4, 3, 7, 2), "noc")]:
        right, other = (fit(study_of(truth), name).likelihood for name in (truth.name, wrong))
        assert right.of == other.of
        assert right.aic < other.aic - 20
    study = study_of(TWO_STEP)
    assert fit(study, "two-step").likelihood.aic < fit(study, "two-step", direction="uniform").likelihood.aic - 20
    base, fork = (fit(study, "thomas", parents=parents).likelihood for parents in ("base", "first-branch"))
    assert base.of == fork.of
    assert fork.aic < base.aic - 20


def test_rays_match_monte_carlo():
    rng, origins = np.random.default_rng(0), np.array([(0.0, 0.0), (95.0, 150.0), (215.0, 290.0)])
    samples, angles = np.zeros(3, int), np.tile(ANGLES + 0.03, (3, 1))
    turns = np.exp(2j * np.pi * rng.random(40_000))
    for tolerance, lengths, found in [
        (0.012, rng.gamma(3, 20, len(turns)), Rays.cast(origins, angles, samples, [HOLED]).inside(3, 20).mean(axis=1)),
        (0.04, 70, visible_shares(origins, np.full(3, 70.0), samples, [HOLED])),
    ]:
        steps = np.column_stack([(lengths * turns).real, (lengths * turns).imag])
        assert found == pytest.approx([HOLED.contains(origin + steps).mean() for origin in origins], abs=tolerance)


@pytest.mark.parametrize(("kind", "key"), [(Thomas, "Thomas"), (Matern, "MatClust")])
def test_cluster_fits_match_spatstat(data, kind, key):
    reference = json.loads((data / "reference/kppm_redwood.json").read_text())
    r, _, k = np.loadtxt(data / "reference/K_redwood_513_for_mincontrast.csv", delimiter=",", skiprows=1).T
    expected = [reference[key][name] for name in ("kappa", "scale", "objective")]
    assert minimum_contrast(kind, r, k) == pytest.approx(expected, rel=1e-6)
    redwood = nv.PointPattern(
        np.loadtxt(data / "patterns/redwood.csv", delimiter=",", skiprows=1), nv.Box((0, -1), (1, 0))
    )
    found = list(fit(redwood, kind.name, r=r).parameters.values())
    assert found == pytest.approx([reference[key][name] for name in ("kappa", "scale", "mu")], rel=1e-6)
    found = list(fit(redwood, kind.name).parameters.values())
    assert found == pytest.approx(
        [reference[f"{key}_all_defaults"][name] for name in ("kappa", "scale", "mu")], rel=0.01
    )


@pytest.mark.parametrize("gamma", [0.2, 3.0])
def test_normaliser_and_pseudo_likelihood_match_quadrature(gamma):
    points, z = np.random.default_rng(0).uniform(0, (9, 9, 20), (25, 3)), (np.arange(100_000) + 0.5) / 5000
    rows, radius, half_height, core = np.arange(3, 25), 4.0, 2.5, 2.2
    conditionals = Conditionals.of(points, np.array([0, 25]), np.array([[0.0, 20.0]]), rows, 6.0, core)
    counts, offsets, lengths = conditionals.polynomials(radius, half_height)
    theta, sums = conditionals.maximise(radius, half_height, np.zeros(len(rows), np.int64))
    values = np.zeros(3)
    for place, row in enumerate(rows):
        others = np.delete(points, row, axis=0)
        across, gaps = np.linalg.norm(others[:, :2] - points[row, :2], axis=1), np.abs(z[:, None] - others[:, 2])
        steps = np.bincount(
            ((across <= radius) & (gaps <= half_height)).sum(axis=1), (across**2 + gaps**2 > core**2).all(axis=1)
        )
        normaliser = np.polyval(lengths[offsets[place] : offsets[place + 1]][::-1], gamma)
        assert normaliser == pytest.approx(np.polyval(steps[::-1], gamma) / 5000, rel=2e-3)
        assert counts[place] == ((across <= radius) & (np.abs(others[:, 2] - points[row, 2]) <= half_height)).sum()
        tried = theta + np.array([-0.02, 0, 0.02])
        values += counts[place] * tried - np.log(np.polyval(steps[::-1], np.exp(tried)) / 5000)
    assert sums[0, 0] == pytest.approx(values[1], abs=5e-3)
    assert values.argmax() == 1


def test_markov_fit_reports_its_doubts():
    independent = fit(study_of(TWO_STEP, window=BOX), "markov")
    assert not independent.facts["gamma_identified"]
    study = study_of(TWO_STEP, Markov(3, 1, 10, 4), window=BOX)
    narrow = fit(study, "markov", radii=[2, 4, 6])
    assert narrow.facts["on_grid_edge"]
    assert narrow.facts["gamma_identified"]
    ends = [pattern.points for pattern in study.of_kind("end").patterns.values()]
    gaps = [np.sort(np.linalg.norm(p[:, None] - p, axis=2))[:, 1].min() * (len(p) - 1) / len(p) for p in ends]
    assert narrow.parameters["hard_core"] == pytest.approx(min(gaps))


def test_groups_that_differ_in_one_parameter():
    groups = {"healthy": study_of(TWO_STEP, subjects=12), "mild": study_of(replace(TWO_STEP, size_mean=2.3), seed=1)}
    study = nv.Study({key._replace(group=name): p for name, own in groups.items() for key, p in own.patterns.items()})
    result = fit(study, "two-step", by_group=True)
    assert result.groups["mild"].parameters == fit(groups["mild"], "two-step").parameters
    (found,) = (row for row in result.differences if row.p_holm < 0.05)
    assert found.parameter == "size_mean"
    assert found.low < -1.2 < found.high


def test_intervals_widen_when_subjects_differ():
    def width(means):
        parts = [
            study_of(replace(TWO_STEP, size_mean=mean), subjects=1, samples=4, seed=i) for i, mean in enumerate(means)
        ]
        patterns = {k._replace(subject=str(i)): p for i, part in enumerate(parts) for k, p in part.patterns.items()}
        return np.ptp(fit(nv.Study(patterns), "two-step").intervals["size_mean"])

    assert width([2, 5] * 4) > 3 * width([3.5] * 8)


def test_the_jackknife_of_a_mean_is_students_and_welchs():
    a, b = np.array([1.0, 2.5, 2, 4, 3]), np.array([5.0, 9, 6.5])
    entries = [
        jackknife("kappa", x.mean(), (x.sum() - x) / (len(x) - 1), names) for x, names in [(a, "abcde"), (b, "xyz")]
    ]
    assert entries[0][2:4] == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    (row,) = differences({"a": {"kappa": entries[0]}, "b": {"kappa": entries[1]}}, [("a", "b")])
    welch = stats.ttest_ind(b, a, equal_var=False)
    assert (row.p_value, row.low, row.high) == pytest.approx((welch.pvalue, *welch.confidence_interval()))
    # With the small group the steadier one, Student's test is the more cautious.
    b = np.array([5.0, 5.1, 5.3])
    steady = jackknife("kappa", b.mean(), (b.sum() - b) / 2, "xyz")
    (row,) = differences({"a": {"kappa": entries[0]}, "b": {"kappa": steady}}, [("a", "b")])
    assert row.p_value == pytest.approx(stats.ttest_ind(b, a).pvalue)
    after = a + np.array([1, 1.2, 0.7, 1.1, 1.4])
    again = jackknife("kappa", after.mean(), np.r_[np.nan, (after.sum() - after)[::-1] / 4], "?edcba")
    (row,) = differences({"a": {"kappa": entries[0]}, "b": {"kappa": again}}, [("a", "b")])
    assert row.p_value == pytest.approx(stats.ttest_rel(after, a).pvalue)


def test_groups_that_share_subjects_are_compared_within_them():
    def own(group, subject, factor):
        model = replace(TWO_STEP, twig_scale=factor * 1.25**subject)
        pattern = nv.models.simulate(model, window=WINDOW, bases=Poisson(8e-4), rng=[subject, int(10 * factor)])
        return nv.Sample(group, f"m{subject}"), pattern.select([]) if subject == 1 else pattern

    patterns = dict(own(group, s, factor) for group, factor in [("before", 1), ("after", 1.2)] for s in range(6))
    fits = [fit(nv.Study(patterns), "two-step", by_group=True, paired=paired) for paired in (True, None)]
    p_values = [row.p_value for each in fits for row in each.differences if row.parameter == "twig_mean"]
    assert p_values[0] < 0.05 < 0.2 < p_values[1]
    assert [each.facts["subjects"] for each in fits] == [6, 12]


def test_a_wavy_junction_is_no_attraction_once_heights_are_known(tmp_path):
    def wavy(flat):
        waves = 15 + 7.5 * (np.sin(flat.points[:, 0] / 15) + np.sin(flat.points[:, 1] / 15))
        points, window = flat.points + np.outer(waves, [0, 0, 1]), nv.Box((0, 0, 0), (320, 432, 60))
        return nv.PointPattern(points, window, {**flat.marks, "height_um": flat.points[:, 2]})

    write_points(tmp_path, study_of(TWO_STEP, subjects=4, window=nv.Box((0, 0, 0), (320, 432, 30))).map(wavy))
    study = nv.io.read_points(tmp_path)
    naive = fit(study.map(lambda p: replace(p, marks={"kind": p.marks["kind"]})), "markov")
    assert naive.facts["gamma_identified"] and naive.parameters["gamma"] > 1.2
    assert "height_um" in naive.notes[-1]
    assert not fit(study, "markov").facts["gamma_identified"]
    assert nv.models.check(study, Markov(1, 0, 5, 5), simulations=99, rng=0).p_value > 0.05


def test_a_tree_that_parts_at_its_base_keeps_the_nearer_of_its_first_forks():
    marks = {"kind": ["base", "branch", "branch", "end"], "tree": [1] * 4, "order": [0, 1, 1, 0]}
    pattern = nv.PointPattern([(9, 9), (9, 20), (12, 9), (30, 30)], WINDOW, marks)
    assert ObservedTrees.of(nv.Study({nv.Sample(): pattern})).forks.tolist() == [[12, 9]]


@pytest.mark.parametrize("name", ["noc", "two-step", "thomas", "markov"])
def test_units_and_row_order_do_not_matter(name):
    study, rng = study_of(TWO_STEP, Markov(3, 1, 10, 4), subjects=3, window=BOX), np.random.default_rng(0)
    window = nv.Box(BOX.low, BOX.sides * 1e-3)
    small = study.map(lambda p: nv.PointPattern(p.points * 1e-3, window, p.marks).select(rng.permutation(len(p))))
    found = fit(small, name).parameters
    for key, value in fit(study, name).parameters.items():
        power = 1 if key.endswith(("scale", "core", "radius", "height")) else -2 * key.endswith("intensity")
        assert found[key] == pytest.approx(value * 1e-3**power, rel=2e-3)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("noc", lambda p: nv.PointPattern(p.points, p.window), "column kind .* column tree"),
        ("ucc", lambda p: nv.PointPattern(p.points, p.window, {"kind": p.marks["kind"]}), "column tree"),
        ("noc", lambda p: p.select(p.marks["kind"] != "base"), "needs base points"),
        ("two-step", lambda p: p.select(p.marks["kind"] != "branch"), "first branching points"),
        ("two-step", lambda p: p.select(p.marks["kind"] != "end"), "needs end points"),
        ("noc", lambda p: replace(p, marks=p.marks | {"tree": p.marks["tree"] // 2}), "more than one base"),
        ("markov", lambda p: p.project(), "z_um"),
        ("markov", lambda p: replace(p, points=p.points * (1, 1, 0)), "does not vary"),
        ("markov", lambda p: p.select([]), "no sample has two points"),
        ("thomas", lambda p: p.select([0]), "too few"),
        ("poisson", lambda p: p.select([]), "no points"),
        ("two-step", lambda p: p.select([]), "needs base points"),
        ("two-step", lambda p: p.select(p.marks["tree"] < 2), "too few"),
        ("thomas", lambda p: nv.PointPattern(20 * np.argwhere(np.ones((15, 20))), WINDOW), "no clusters"),
    ],
)
def test_unfit_data_get_a_message(name, change, message):
    with pytest.raises(nv.InputError, match=message):
        fit(study_of(TWO_STEP, subjects=2, samples=1, window=BOX).map(change), name)


@pytest.mark.parametrize("name", ["noc", "two-step"])
def test_trees_of_one_end_each_give_numbers_and_a_note(name):
    result = fit(study_of(replace(TWO_STEP, size_mean=1)), name)
    assert np.isfinite(list(result.parameters.values())).all()
    assert (result.parameters | result.measures)["size_mean"] == pytest.approx(1, abs=1e-3)
    assert any("one end" in note for note in result.notes)
