import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TUTORIAL = Path(__file__).parents[2] / "docs/tutorials/slides.md"
SHORTER = {"check": "--simulations 39", "compare": "--permutations 199", "reconstruct": "--window 0,80,0,80,0,50"}
NOC = {"size_base": 0.7, "size_exponent": 0.5, "length_shape": 3, "length_scale": 6, "kappa": 2}


@pytest.fixture
def run(nervure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("noc.json").write_text(json.dumps({"model": "noc", "parameters": NOC}))
    return lambda line: nervure(*line.split())


def read(folder, name="model"):
    return json.loads(Path(folder, f"{name}.json").read_text())


def test_the_tutorial_runs_and_finds_what_it_says(run, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # two thirds of the time
    text = TUTORIAL.read_text()
    for name, content in re.findall(r'```json title="(.*?)"\n(.*?)```', text, re.DOTALL):
        Path(name).write_text(content)
    for command, rest in re.findall(r"^nervure (\w+) (.*)$", text, re.MULTILINE):
        outcome = run(f"{command} {rest} {SHORTER.get(command, '')}")
        assert outcome.status == 0, outcome.err
    bases, branches = (pd.read_csv(f"random-{name}/envelopes.csv") for name in ("bases", "branches"))
    assert (bases.value - bases.high).max() > 2 * (branches.value - branches.high).max()
    for better, worse in [("on-branches", "on-bases"), ("ucc", "noc"), ("two-step", "aimless")]:
        assert read(better)["aic"] < read(worse)["aic"]
    assert set(pd.read_csv("two-step/differences.csv").query("p_holm < 0.05").parameter) == {"kappa", "size_mean"}
    assert [model["p_value"] <= 0.05 for model in read("planar", "summary")["models"].values()] == [True, True, False]
    assert all(group["intervals"]["gamma"][0] > 1 for group in read("markov")["groups"].values())
    assert pd.read_csv("markov/differences.csv", index_col=0).high["gamma_in_common_cylinder"] < 0
    assert read("final", "summary")["p_value"] > 0.05
    assert pd.read_csv("final/envelopes.csv").groupby(["group", "curve"]).ngroups == 6


def test_a_typed_model_is_simulated_fitted_and_simulated_again(run):
    assert "320 × 432" in run("simulate noc.json --samples 30 -o made").err
    assert run("fit made/points.csv --model noc -o fitted").status == 0
    assert read("fitted")["parameters"]["kappa"] == pytest.approx(2, rel=0.1)
    assert list(read("fitted")["parameters"]) == list(NOC)
    for folder in "ab":
        assert run(f"simulate fitted --samples 2 --seed 4 -o {folder}") == (0, "", "")
    assert Path("a/points.csv").read_bytes() == Path("b/points.csv").read_bytes()
    assert run("simulate fitted --bases a -o kept").status == 0
    before, after = (pd.read_csv(f"{name}/points.csv").query("kind == 'base'") for name in ("a", "kept"))
    np.testing.assert_array_equal(np.sort(before.x_um), np.sort(after.x_um))


def test_a_check_tests_the_kind_that_was_fitted(run):
    run("simulate noc.json --samples 3 --base-intensity 400 -o made")
    assert run("fit made --model poisson --kind base -o bases").status == 0
    assert read("bases")["parameters"]["intensity"] == pytest.approx(4e-4, rel=0.2)
    assert run("check made bases --simulations 99 -o out").status == 0
    assert read("out", "summary")["p_value"] > 0.05


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit made --model markov", "z_um"),
        ("fit made --model two-step", "column order"),
        ("fit made --model noc --by group", "column group"),
        ("fit made --model noc --parents base", "--parents has no part"),
        ("fit made --model markov --radii 5", "--radii takes START:STOP:COUNT"),
        ("simulate noc.json noc.json", "one planar model"),
        ("simulate noc.json --samples 0", "at least 1"),
        ("simulate noc.json --bases noc.json", "poisson, thomas or matern"),
        ("simulate made/points.csv", "not valid JSON"),
        ("check made --two-stage", "need a model"),
        ("check made noc.json --bases simulated", "no model of bases"),
    ],
)
def test_bad_calls(run, line, message):
    run("simulate noc.json -o made")
    outcome = run(f"{line} -o out")
    assert outcome.status == 2
    assert message in outcome.err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "line", ["fit made --model noc", "check made noc.json", "check made --kind base", "simulate noc.json --bases made"]
)
def test_a_vertical_section_is_not_taken_for_a_view_from_above(run, line):
    run("simulate noc.json -o made")
    Path("made/summary.json").write_text(json.dumps(read("made", "summary") | {"geometry": "section"}))
    outcome = run(f"{line} -o out")
    assert outcome.status == 2 and "made shows a vertical section" in outcome.err


def test_statistics_leave_a_simulation_as_it_is(run):
    run("simulate noc.json -o sim")
    before = {path: path.read_bytes() for path in Path("sim").iterdir()}
    for command in ("summarize sim", "check sim", "fit sim --model poisson"):
        outcome = run(f"{command} -o sim")
        assert (outcome.status, "result of `nervure simulate`" in outcome.err) == (2, True)
    assert before == {path: path.read_bytes() for path in Path("sim").iterdir()}
