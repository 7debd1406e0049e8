import json

import numpy as np
import pytest

import nervure as nv
from nervure.models import reconstruct

SMALL = nv.Box((0, 0, 0), (110, 110, 50))


def test_the_slides_targets_hold_on_the_written_graph(nervure, tmp_path, benchmark_module):
    assert nervure("reconstruct", "--degree", 3.07, "--angle", 116.7, "--length", 13.7, "-o", tmp_path).status == 0
    found = benchmark_module("reconstruction").written_means(tmp_path)
    assert found == pytest.approx([3.07, 116.7, 13.7], rel=0.02)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [summary[key] for key in summary["targets"]] == pytest.approx(found)
    assert summary["nodes"] == 3000
    assert {"convergence.png", "projection.png"} <= {path.name for path in tmp_path.iterdir()}


def test_the_plot_marks_the_round_that_was_kept():
    result = reconstruct(6, 170, 13.7, window=SMALL, nodes=60, rng=0)
    assert result.kept_round < len(result.history)
    assert result.history[result.kept_round - 1] == pytest.approx(result.measured)
    dots = [panel.lines[-1].get_xydata()[0] for panel in nv.plot(result).axes]
    assert np.array(dots) == pytest.approx(np.array([(result.kept_round, mean) for mean in result.measured]))


@pytest.mark.parametrize("targets", [(4, 100, 13.7), (2.3, 135, 11), (3, 70, 16)])
def test_other_targets(targets, benchmark_module):
    graph = reconstruct(*targets, window=SMALL, rng=0).graph
    found = benchmark_module("reconstruction").means(graph.positions, graph.edges, SMALL.sides)
    assert found == pytest.approx(targets, rel=0.02)


def test_impossible_targets_are_reported(nervure, tmp_path):
    words = "--degree 6 --angle 170 --length 13.7 --window=-30,30,0,60,0,50"
    outcome = nervure("reconstruct", *words.split(), "-o", tmp_path)
    assert outcome.status == 2
    assert "not reached" in outcome.err
    assert json.loads((tmp_path / "summary.json").read_text())["reached"] is False
    nodes = np.loadtxt(tmp_path / "nodes.csv", delimiter=",", skiprows=1)
    assert nv.Box((-30, 0, 0), (30, 60, 50)).contains(nodes).all()


def test_targets_from_a_trace(nervure, tmp_path):
    tips = 9 * np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1)])
    nv.write_swc(tmp_path / "a.swc", nv.Forest([tips[0], (0, 0, 0), *tips[1:]], [1] * 4, [2] * 4, [-1, 0, 1, 1]))
    assert nervure("reconstruct", tmp_path / "a.swc", "--window", "0,60,0,60,0,40", "-o", tmp_path / "out").status == 0
    assert list(json.loads((tmp_path / "out/summary.json").read_text())["targets"].values()) == pytest.approx(
        [3, 90, 9]
    )
    nv.write_swc(tmp_path / "line.swc", nv.Forest(tips[:2], [1, 1], [2, 2], [-1, 0]))
    assert "no branching point" in nervure("reconstruct", tmp_path / "line.swc", "-o", tmp_path / "out").err


def test_settings_are_obeyed_and_seeds_repeat():
    settings = {"weights": (1, 0.001, 0.1), "centres": (3, 110, 9), "temperature": 0.7, "radius": 15, "rounds": 12}
    first, second = (reconstruct(3, 110, 10, window=SMALL, nodes=200, rng=1, **settings) for _ in range(2))
    np.testing.assert_array_equal(first.graph.positions, second.graph.positions)
    assert (first.energy.weights, first.energy.centres, first.energy.temperature) == ((1, 0.001, 0.1), (3, 110, 9), 0.7)
    assert (len(first.graph), len(first.history)) == (200, 12)
    assert first.graph.lengths.max() <= 15


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--degree 3 --angle 110", "give --length"),
        ("--degree 3 --angle 190 --length 9", "180"),
        ("--degree nan --angle 110 --length 9", "degree"),
        ("--degree 3 --angle 110 --length 0", "--length"),
        ("--degree 3 --angle 110 --length 0.1", "--nodes"),
        ("--degree 3 --angle 110 --length 9 --window 0,9,0,9", "Z0,Z1"),
    ],
)
def test_bad_calls(nervure, tmp_path, words, message):
    outcome = nervure("reconstruct", *words.split(), "-o", tmp_path / "out")
    assert outcome.status == 2
    assert message in outcome.err
    assert not (tmp_path / "out").exists()
