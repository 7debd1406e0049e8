"""`nervure spines` and `nervure train`, and their folders as people edit them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile

from nervure.core.errors import InputError
from nervure.core.image import Image
from nervure.io.rois import Roi, read_rois, write_rois
from nervure.io.spine_models import read_spine_model
from nervure.io.spines import read_spines
from nervure.io.tiff_writer import write_image
from nervure.phantoms.spiny import Tissue, spiny_phantom
from nervure.report.plot import plot
from nervure.spines.model import shipped_model
from nervure.workflows.spines import spines_files
from nervure.workflows.training import read_example

VOXEL = (0.12, 0.12, 0.5)
HEAD, TIP = ([f"{prefix}{axis}_um" for axis in "xyz"] for prefix in ("", "tip_"))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    phantoms = {name: spiny_phantom(VOXEL, tissue=Tissue(size=(30, 10, 5)), rng=ord(name)) for name in "ab"}
    for name, phantom in phantoms.items():
        write_image(home / f"{name}.tif", phantom.image)
    spines_files([home / "a.tif", home / "b.tif"], home / "out")
    return home, phantoms


@pytest.fixture
def out(lab, tmp_path):
    return shutil.copytree(lab[0] / "out", tmp_path / "out")


def test_the_files_of_a_result_agree(out):
    table, labels = pd.read_csv(out / "a/spines.csv"), tifffile.imread(out / "a/labels.tif")
    summary, dendrites = json.loads((out / "a/summary.json").read_text()), pd.read_csv(out / "a/dendrites.csv")
    assert len(table) == summary["spines"] == dendrites.spines.sum() > 15 and (table.bits_saved > 0).all()
    assert dendrites.length_um.sum() == pytest.approx(summary["length_um"])
    voxels = np.rint(table[HEAD].to_numpy() / VOXEL).astype(int)[:, ::-1]
    assert labels[tuple(voxels.T)].tolist() == table.spine.tolist()
    for number, roi in enumerate(read_rois(out / "a/rois.zip", VOXEL), 1):
        assert (roi.mask(Image(labels, VOXEL)) == (labels == number).any(axis=0)).all()
        assert roi.plane == voxels[number - 1, 0]
    spines = read_spines(out / "a")
    pd.testing.assert_frame_equal(spines.to_pandas(), table, check_dtype=False, atol=1e-5)
    assert not spines.verdicts.any() and len(plot(spines, levels=[0, 20]).axes) == 2


def test_options(lab, nervure, tmp_path):
    image = lab[1]["a"].image
    write_image(tmp_path / "two.tif", [image, Image(image.pixels // 2, VOXEL)])
    options = "--channel 1 --second-channel 2 --conciseness 4 --no-distance-prior --no-neighbour-penalty --panels"
    assert nervure("spines", tmp_path / "two.tif", "-o", tmp_path, *options.split()).status == 0
    table = pd.read_csv(tmp_path / "two/candidates.csv")
    assert table.bits_saved.to_numpy() == pytest.approx(table.evidence_bits.to_numpy() - 4, abs=1e-5)
    assert table.second_intensity.to_numpy() == pytest.approx(table.intensity.to_numpy(), abs=0.01)
    assert (tmp_path / "two/conciseness.png").exists()


def test_a_line_roi_picks_one_segment(lab, nervure, tmp_path):
    shaft = lab[1]["a"].backbone.positions
    rough = shaft[(shaft[:, 0] > 8) & (shaft[:, 0] < 22)][::12, :2] + [0, 0.4]
    write_rois(tmp_path / "line.zip", [Roi("line", [rough])], VOXEL)
    assert nervure("spines", lab[0] / "a.tif", "--backbone", tmp_path / "line.zip", "-o", tmp_path).status == 0
    spines = read_spines(tmp_path / "a")
    assert np.linalg.norm(spines.backbone.positions[:, None] - shaft, axis=2).min(axis=1).max() < 0.35
    assert 5 < len(spines) < len(read_spines(lab[0] / "out/a")) and np.ptp(spines.shapes.bases[:, 0]) < 14


def test_an_empty_image_gives_empty_tables(nervure, tmp_path):
    write_image(tmp_path / "dark.tif", Image(np.random.default_rng(0).poisson(3, (200, 200)), (0.1, 0.1)))
    assert nervure("spines", tmp_path / "dark.tif", "-o", tmp_path, "--panels").status == 0
    table = pd.read_csv(tmp_path / "dark/spines.csv")
    assert table.empty and "bits_saved" in table and len(read_spines(tmp_path / "dark")) == 0


def test_rows_deleted_added_reordered_and_reclassified_in_a_spreadsheet(out):
    before = pd.read_csv(out / "a/spines.csv")
    table = pd.concat([before[:0:-1], pd.DataFrame([[5.0, 5.0, 2.0]], columns=HEAD)], ignore_index=True)
    table.loc[0, "class"] = "Branched Mushroom"
    table.round(3).to_csv(out / "a/spines.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    spines = read_spines(out / "a")
    assert spines.shapes.heads == pytest.approx(table[HEAD].to_numpy(), abs=1e-3)
    assert spines.candidates.heads[spines.verdicts < 0] == pytest.approx(before[HEAD].to_numpy()[:1])
    assert spines.shapes.classes[0] == "branched mushroom" and spines.shapes.dendrites[-1] == 1
    assert np.isnan(spines.columns()["bits_saved"]).tolist() == [False] * (len(table) - 1) + [True]


def test_bare_tips_give_their_heads(lab, out):
    truth = lab[1]["a"].spines.select(lab[1]["a"].visible)
    pd.DataFrame(truth.tips, columns=TIP).to_csv(out / "a/spines.csv", index=False)
    assert read_spines(out / "a").shapes.tips == pytest.approx(truth.tips, abs=0.01)
    assert np.median(np.linalg.norm(read_example(out / "a").heads - truth.heads, axis=1)) < 0.2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x_um,y_um\n3,4\n", "no position; give x_um, y_um and z_um"),
        ("x_um,y_um,z_um\n200,40,3\n", "outside the image"),
    ],
)
def test_marks_that_cannot_be_right_are_refused(out, text, cause):
    (out / "a/spines.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_spines(out / "a")


@pytest.mark.parametrize(("model", "steps"), [("learned", 30), ("gaussian", 1)])
def test_training_learns_a_labs_habit(lab, out, nervure, tmp_path, monkeypatch, model, steps):
    """This lab marks mushrooms only."""
    monkeypatch.setattr("nervure.spines.training.PHANTOMS", 2)
    monkeypatch.setattr("nervure.spines.training.FEWEST_SPINES", 10)
    for name, phantom in lab[1].items():
        heads = phantom.spines.heads[phantom.spines.classes == "mushroom"]
        pd.DataFrame(heads, columns=HEAD).to_csv(out / name / "spines.csv", index=False)
    assert nervure("train", out, "-o", tmp_path / "model", "--model", model, "--steps", steps).status == 0
    summary = json.loads((tmp_path / "model/summary.json").read_text())
    assert summary["cross_validated"]["f1"] > summary["before"]["f1"] + 0.03
    assert pd.read_csv(tmp_path / "model/scores.csv").fold.tolist() == [1, 2]
    assert nervure("spines", lab[0] / "a.tif", "--model", tmp_path / "model", "-o", tmp_path).status == 0
    assert 3 < len(read_spines(tmp_path / "a")) < 0.75 * len(read_spines(lab[0] / "out/a"))


def test_the_reported_score_is_not_that_on_training_data(lab, out, nervure, tmp_path):
    """One image's marks are on thin spines only and the other's on mushrooms, so neither predicts the other."""
    for (name, phantom), kind in zip(lab[1].items(), ["thin", "mushroom"], strict=True):
        heads = phantom.spines.heads[phantom.spines.classes == kind]
        pd.DataFrame(np.vstack([heads, heads[:3] + 2]).clip(0, 30), columns=HEAD).to_csv(out / name / "spines.csv")
    assert nervure("train", out, "-o", tmp_path / "model", "--model", "gaussian").status == 0
    assert json.loads((tmp_path / "model/summary.json").read_text())["cross_validated"]["f1"] < 0.35


def test_endless_training_is_refused(out, nervure, tmp_path):
    outcome = nervure("train", out, "-o", tmp_path / "model", "--steps", 10**12)
    assert outcome.status == 2 and "100,000 steps" in outcome.err and not (tmp_path / "model").exists()


def test_one_image_is_cross_validated_by_place(out, nervure, tmp_path):
    assert nervure("train", out / "a", "-o", tmp_path / "model", "--model", "gaussian").status == 0
    scores = pd.read_csv(tmp_path / "model/scores.csv")
    assert scores.fold.tolist() == [1, 2, 3] and scores.spines.sum() == len(read_spines(out / "a"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": np.array(99)}, "format version is 99"),
        ({"weights_00": np.zeros(3)}, "weights_00 is missing or damaged"),
        ({"scale": np.array([[1, 0], [np.nan, 0]])}, "scale is missing or damaged"),
        ({"scale": np.array([print], object)}, "not a whole spine model"),
    ],
)
def test_bad_model_files_are_refused(tmp_path, change, cause):
    np.savez(tmp_path / "model.npz", **shipped_model().arrays() | change)
    with pytest.raises(InputError, match=cause):
        read_spine_model(tmp_path)
