"""Summary functions against spatstat and two cylindrical-K codes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import KDTree

import nervure as nv
from nervure import spatial
from nervure.core.network import NetworkPattern

PLANAR = ["amacrine", "ants", "cells", "redwood", "spruces"]


def assert_agrees(values, expected, tolerance=1e-12):
    """Within a share of the curve's largest value."""
    assert_allclose(values, expected, rtol=0, atol=tolerance * np.nanmax(np.abs(expected)))


@pytest.fixture(scope="module")
def pyramidal(data):
    return nv.io.read_points(data / "patterns/pyramidal.csv", windows=data / "patterns/pyramidal_windows.csv")


@pytest.fixture(scope="module")
def osteo(data):
    return nv.io.read_points(data / "patterns/osteo.csv", windows=data / "patterns/osteo_boxes.csv", outside="drop")


@pytest.mark.parametrize("name", PLANAR)
def test_k(name, public, reference):
    pattern, table = public(name), reference(f"K_{name}")
    assert_agrees(nv.k_function(pattern, table.r).values, table.get("trans_exact", table.trans))
    assert_agrees(nv.k_function(pattern, table.r).poisson, table.theo)
    assert_agrees(nv.k_function(pattern, table.r, correction="none").values, table.un)
    assert_agrees(nv.k_function(pattern, table.r, correction="isotropic").values, table.iso, 2e-10)
    if name != "ants":  # there spatstat censors one grid step late
        assert_agrees(nv.k_function(pattern, table.r, correction="border").values, table.border)


def test_k_on_a_fine_grid(public, reference):
    table = reference("K_redwood_513_for_mincontrast")
    assert_agrees(nv.k_function(public("redwood"), table.r, correction="isotropic").values, table.iso, 2e-10)


@pytest.mark.parametrize("types", [("on", "off"), ("off", "on")])
@pytest.mark.parametrize(("correction", "column"), [("none", "un"), ("translation", "trans"), ("isotropic", "iso")])
def test_cross_k(types, correction, column, public, reference):
    table = reference("Kcross_amacrine_{}_{}".format(*types))
    curve = nv.k_function(public("amacrine"), table.r, correction=correction, mark="m", types=types)
    assert_agrees(curve.values, table[column])


@pytest.mark.parametrize("name", PLANAR)
@pytest.mark.parametrize("column", ["trans", "iso", "trans_divd", "iso_divd"])
def test_pair_correlation(name, column, public, reference):
    pattern, table = public(name), reference(f"pcf_{name}")[1:]
    options = {"correction": "isotropic" if "iso" in column else "translation", "divisor": "rd"["divd" in column]}
    assert_agrees(spatial.pair_correlation(pattern, table.r, **options).values, table[column], 1e-2)
    bandwidth = spatial.Statistic("pcf").resolve(spatial.Batch.of([pattern])).bandwidth
    assert bandwidth == pytest.approx(reference("pcf_bandwidths.json")[name]["halfwidth"], rel=1e-12)


@pytest.mark.parametrize(("correction", "column"), [("translation", "trans"), ("isotropic", "iso")])
def test_mark_correlation(correction, column, public, reference):
    table = reference("markcorr_spruces_halfwidth1.5")
    curve = spatial.mark_correlation(public("spruces"), "m", table.r, correction=correction, bandwidth=1.5)
    assert_agrees(curve.values, table[column], 1e-2)


@pytest.mark.parametrize("name", PLANAR)
def test_g(name, public, reference):
    pattern, table = public(name), reference(f"G_{name}")
    assert_agrees(spatial.g_function(pattern, table.r).values, table.rs_exact)
    assert_agrees(spatial.g_function(pattern, table.r).poisson, table.theo)
    assert_agrees(spatial.g_function(pattern, table.r, correction="none").values, table.raw)
    assert_agrees(spatial.g_function(pattern, table.r, correction="kaplan-meier").values, table.km)


@pytest.mark.parametrize("name", PLANAR)
@pytest.mark.parametrize(("correction", "column"), [("border", "rs"), ("none", "raw"), ("kaplan-meier", "km")])
def test_f_up_to_the_last_r(name, correction, column, public, reference):
    table = reference(f"F_{name}")
    assert_agrees(spatial.f_function(public(name), table.r, correction=correction).values, table[column], 2e-2)


def test_3d(public, reference):
    pattern, table = public("synthetic3d"), reference("K3_synthetic3d")
    to_unbiased = len(pattern) / (len(pattern) - 1)
    assert_agrees(nv.k_function(pattern, table.r).values, table.trans * to_unbiased)
    assert_agrees(nv.k_function(pattern, table.r, correction="isotropic").values, table.iso * to_unbiased, 1e-5)
    table = reference("G3_synthetic3d")
    assert_agrees(spatial.g_function(pattern, table.r).values, table.rs)
    assert_agrees(spatial.g_function(pattern, table.r).poisson, table.theo)


def kaplan_meier(pattern, r, *, early):
    """A point censored within a step of r is at risk until the step's end or, if `early`, only until its start."""
    nearest, border = (
        KDTree(pattern.points).query(pattern.points, 2)[0][:, 1],
        pattern.window.border_distance(pattern.points),
    )
    found, steps = nearest <= border, np.arange(len(r))[:, None]
    last = np.where(found, np.searchsorted(r, nearest), np.searchsorted(r, border) - early)
    return 1 - np.cumprod(1 - (found & (last == steps)).sum(axis=1) / np.maximum((last >= steps).sum(axis=1), 1))


def test_3d_kaplan_meier_differs_from_r_only_in_when_it_censors(public, osteo, reference):
    each = reference("G3_osteo_each")
    cases = [(pattern, each[each["sample"] == int(key.sample)]) for key, pattern in osteo.patterns.items()]
    for pattern, table in [(public("synthetic3d"), reference("G3_synthetic3d")), *cases]:
        assert_allclose(kaplan_meier(pattern, table.r, early=True), table.km, atol=1e-12)
        ours = spatial.g_function(pattern, table.r, correction="kaplan-meier").values
        assert_allclose(kaplan_meier(pattern, table.r, early=False), ours, atol=1e-12)


def test_replicated_3d(osteo, reference):
    each, nearest = reference("K3_osteo_each"), reference("G3_osteo_each")
    for key, pattern in osteo.patterns.items():
        table = each[each["sample"] == int(key.sample)]
        assert_agrees(nv.k_function(pattern, table.r).values, table.trans_nn1)
        assert_agrees(nv.k_function(pattern, table.r, correction="isotropic").values, table.iso_nn1, 1e-5)
        table = nearest[nearest["sample"] == int(key.sample)]
        assert_agrees(spatial.g_function(pattern, table.r).values, table.rs)
    subjects = spatial.summarize(osteo, spatial.Statistic("K", table.r)).subjects
    for animal, table in reference("K3_osteo_pooled").groupby("animal"):
        assert_agrees(subjects[str(animal)].values, table.trans_nn1_w_n)


@pytest.mark.parametrize(("correction", "column"), [("translation", "trans"), ("isotropic", "iso")])
def test_replicated_2d(correction, column, pyramidal, reference):
    each, pooled = reference("K_pyramidal_each"), reference("K_pyramidal_pooled")
    statistic = spatial.Statistic("K", each.r.unique(), correction)
    for name, curve in spatial.summarize(pyramidal, statistic).samples.items():
        assert_agrees(curve.values, each[each["sample"] == int(name)][column], 2e-10)
    for weights, suffix in [("count", "w_n"), ("squared", "w_n2"), ("pairs", "ratio")]:
        groups = spatial.summarize(pyramidal, statistic, weights=weights).groups.values()
        assert_agrees(np.concatenate([curve.values for curve in groups]), pooled[f"{column}_{suffix}"], 2e-10)


@pytest.mark.parametrize(("weights", "column"), [("count", "var_iso_w_n"), ("pairs", "var_iso_ratio")])
def test_bands_rest_on_about_rs_pooled_variance(weights, column, pyramidal, reference):
    """R's variance is the linear approximation of what nervure finds by resampling, and somewhat below it."""
    pooled = reference("K_pyramidal_pooled")
    statistic = spatial.Statistic("K", pooled.r.unique(), "isotropic")
    summary = spatial.summarize(pyramidal, statistic, weights=weights, resamples=20_000, rng=0)
    for name, size in zip(summary.groups, np.bincount(summary.design.group_of), strict=True):
        curve, variance = summary.groups[name], pooled[pooled.group == name][column].to_numpy()
        ratios = (curve.high - curve.values)[1:] / stats.t.ppf(0.975, size - 1) / np.sqrt(variance[1:])
        assert 0.95 < np.nanmin(ratios) < np.nanmax(ratios) < 1.25


@pytest.mark.parametrize("name", ["synthetic3d", "autocuts_pp_2"])
def test_cylindrical_k(name, public, reference):
    pattern = public(name)
    for (axis, radius), table in reference(f"Kcyl_{name}").groupby(["axis", "radius"]):
        curve = nv.k_function(pattern, table.half_height, axis=axis, half_width=radius, shape="cylinder")
        assert_agrees(curve.values, table.christoffersen)
        assert_agrees(curve.poisson, table.theo)


@pytest.mark.parametrize("correction", ["Ang", "none"])
def test_network_k(correction, data, reference):
    vertices, edges, spines = (
        pd.read_csv(data / f"patterns/dendrite_{part}.csv") for part in ("vertices", "edges", "spines")
    )
    pattern = NetworkPattern.on(nv.Graph(vertices[["x", "y"]], edges[["from", "to"]] - 1), spines[["x", "y"]])
    assert pattern.window.volume == pytest.approx(reference("meta.json")["dendrite_length"], rel=1e-12)
    table = reference("linearK_dendrite")
    assert_agrees(nv.k_function(pattern, table.r, correction=correction.lower()).values, table[correction])
