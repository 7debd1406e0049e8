"""Every command that reads results must follow the corrections, or refuse."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from nervure.core import InputError
from nervure.edits import Cut, DeleteBranch, DeleteSpine, ExcludeSample, RemoveCrossing, UnlinkSpines
from nervure.io import read_points, read_trace, write_image
from nervure.io.corrected import current_result
from nervure.io.corrections import read_corrections, write_corrections
from nervure.io.networks import read_network_patterns
from nervure.io.skin import read_skin
from nervure.io.spines import read_spines
from nervure.phantoms import Tissue, random_tree, render, spiny_series
from nervure.phantoms.skin import skin_phantom
from nervure.workflows.corrections import correct
from nervure.workflows.review import Review, Revision, find_samples
from nervure.workflows.spines import spines_files
from nervure.workflows.tracing import trace_files


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    home, size = tmp_path_factory.mktemp("analysed"), (60, 60)
    for seed, name in enumerate("ab"):
        tree = random_tree(size, tips=8, rng=seed)
        write_image(home / f"{name}.tif", render(tree, (0.3, 0.3), bounds=((0, 0, 0), (*size, 0)), rng=seed))
    for day, phantom in enumerate(spiny_series((0.12, 0.12, 0.5), 3, tissue=Tissue(density=0.6), loss=0, rng=2)):
        write_image(home / f"day{day}.tif", phantom.image)
    trace_files([home / "a.tif", home / "b.tif"], home / "traces")
    spines_files(sorted(home.glob("day*.tif")), home / "spines")
    return home


@pytest.fixture
def traces(analysed, tmp_path):
    return shutil.copytree(analysed / "traces", tmp_path / "traces")


@pytest.fixture
def spines(analysed, tmp_path):
    return shutil.copytree(analysed / "spines", tmp_path / "spines")


def summary(folder):
    return json.loads((folder / "summary.json").read_bytes())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def delete_twig(folder):
    """Returns the number of ends that are left."""
    ends = pd.read_csv(folder / "points.csv").query("kind == 'end'")
    correct(folder, [DeleteBranch(ends[["x_um", "y_um"]].iloc[0])])
    return len(ends) - 1


def surest(folder):
    found = read_spines(folder)
    return found.candidates.heads[found.bits_saved.argmax()]


def count_ends(path):
    return {key.sample: len(each.of_kind("end")) for key, each in read_points(path).patterns.items()}


def test_the_automatic_result_stays_byte_for_byte_beside_a_whole_copy(spines):
    folder = spines / "day0"
    before = contents(folder)
    corrected = correct(folder, [DeleteSpine(surest(folder))])
    assert contents(folder) == before | {"corrections.json": (folder / "corrections.json").read_bytes()}
    assert set(contents(folder / "corrected")) == set(before)
    assert corrected["spines"] == len(read_spines(folder)) == len(read_spines(folder, corrected=False)) - 1
    assert corrected["corrections"]["kinds"] == {"delete-spine": 1}
    write_corrections(folder, replace(read_corrections(folder), edits=()))
    assert correct(folder, []) is None
    assert not (folder / "corrected").exists()


@pytest.mark.parametrize("part", ["", "corrected"])
def test_the_summary_follows_an_edited_table_and_its_restoring(spines, nervure, part):
    if part:
        correct(spines / "day0", [DeleteSpine(surest(spines / "day0"))])
    folder = spines / "day0" / part
    before, count = contents(folder), summary(folder)["spines"]
    edited = b"".join(before["spines.csv"].splitlines(keepends=True)[:-2])
    (folder / "spines.csv").write_bytes(edited)
    assert nervure("review", "--apply", spines / "day0").status == 0
    assert summary(folder)["spines"] == pd.read_csv(folder / "dendrites.csv").spines.sum() == count - 2
    assert contents(folder)["spines.csv"] == edited and contents(folder)["overlay.png"] != before["overlay.png"]
    (folder / "spines.csv").write_bytes(before["spines.csv"])
    assert nervure("review", "--apply", spines / "day0").status == 0
    assert (summary(folder)["spines"], "edited_table" in summary(folder)) == (count, False)


def test_a_trace_does_not_replace_the_spines_of_its_image(analysed, spines, nervure):
    before = contents(spines / "day0")
    assert "result of `nervure spines`" in nervure("trace", analysed / "day0.tif", "-o", spines).err
    assert contents(spines / "day0") == before


def test_points_follow_however_the_result_is_named(traces):
    before, left = count_ends(traces), delete_twig(traces / "a")
    assert count_ends(traces) == before | {"a": left} != before
    for name in ("a", "a/points.csv", "a/corrected", "a/corrected/points.csv"):
        assert count_ends(traces / name) == {"a": left}


def test_summarize_and_measure_use_the_corrected_trace(traces, nervure, tmp_path):
    assert nervure("measure", traces / "a/trace.swc", "-o", tmp_path / "m").status == 0
    delete_twig(traces / "a")
    for _ in range(2):
        assert nervure("measure", traces / "a/trace.swc", "-o", tmp_path / "m").status == 0
        assert summary(tmp_path / "m/trace")["length_um"] == pytest.approx(read_trace(traces / "a").forest.length)
    assert summary(tmp_path / "m/trace")["length_um"] < summary(traces / "a")["length_um"] - 1
    shutil.copytree(traces / "a/corrected", tmp_path / "plain")
    for name, source in {"one": traces / "a", "other": tmp_path / "plain"}.items():
        assert nervure("summarize", source, "-o", tmp_path / name).status == 0
    assert (tmp_path / "one/curves.csv").read_bytes() == (tmp_path / "other/curves.csv").read_bytes()


def test_spines_on_their_network_follow(spines):
    correct(spines / "day1", [DeleteSpine(surest(spines / "day1"))])
    counts = {key.sample: len(pattern) for key, pattern in read_network_patterns(spines).items()}
    assert counts == {f"day{k}": summary(spines / f"day{k}")["spines"] - (k == 1) for k in range(3)}


@pytest.mark.parametrize("change", ["corrections", "automatic", "copy"])
def test_a_copy_that_is_out_of_date_is_refused_until_applied(traces, nervure, tmp_path, change):
    folder, left = traces / "a", delete_twig(traces / "a")
    if change == "corrections":
        stored = read_corrections(folder)
        write_corrections(folder, replace(stored, edits=(*stored.edits, Cut((-9, -9)))))
    elif change == "automatic":
        (folder / "trace.swc").write_text((folder / "trace.swc").read_text() + "# as after a run that was killed\n")
    else:
        (folder / "corrected/summary.json").unlink()
    for path in (traces, folder, folder / "points.csv", folder / "corrected", folder / "corrected/points.csv"):
        outcome = nervure("summarize", path, "-o", tmp_path / "out")
        assert outcome.status == 2
        assert "review --apply" in outcome.err
    assert nervure("review", "--apply", traces).status == 0
    assert count_ends(folder) == {"a": left}


def test_a_copy_left_behind_by_deleted_corrections_is_ignored(traces):
    before = count_ends(traces)
    delete_twig(traces / "a")
    (traces / "a/corrections.json").unlink()
    assert count_ends(traces) == before
    assert current_result(traces / "a/corrected") == traces / "a"


def test_an_excluded_sample_is_left_out_or_refused(traces, nervure, tmp_path):
    delete_twig(traces / "a")
    correct(traces / "a", [ExcludeSample("torn")])
    assert list(count_ends(traces)) == ["b"]
    for command, path in [("summarize", "a"), ("measure", "a/trace.swc")]:
        outcome = nervure(command, traces / path, "-o", tmp_path / "out")
        assert outcome.status == 2
        assert "excluded in review (torn)" in outcome.err


def test_a_new_analysis_applies_them_again_and_lists_the_unfit(analysed, spines, nervure):
    folder = spines / "day0"
    found = read_spines(folder).shapes
    head = found.heads[np.nanargmax(found.head_volumes)]  # which either model finds
    correct(folder, [DeleteSpine(head), DeleteSpine((0, 0, 0))])
    stored = (folder / "corrections.json").read_bytes()
    outcome = nervure("spines", analysed / "day0.tif", "-o", spines, "--conciseness", "1", "--model", "gaussian")
    assert "correction 2 (delete-spine at 0.0, 0.0, 0.0 µm) no longer fits: no spine lies there" in outcome.err
    assert (folder / "corrections.json").read_bytes() == stored
    automatic, now = read_spines(folder, corrected=False), read_spines(folder)
    assert (now.conciseness, len(now)) == (1, len(automatic) - 1)
    assert np.linalg.norm(now.shapes.heads - head, axis=1).min() > 0.4


def test_edits_follow_a_voxel_size_that_was_put_right(analysed, traces, nervure):
    forest = read_trace(traces / "a").forest
    correct(traces / "a", [Cut(forest.positions[forest.accumulate(forest.steps).argsort()[len(forest) // 2]])])
    assert nervure("trace", analysed / "a.tif", "-o", traces, "--voxel-size", "0.36,0.36").status == 0
    assert summary(traces / "a/corrected")["trees"] == summary(traces / "a")["trees"] + 1


def test_an_image_traced_in_blocks_is_corrected_without_being_read_whole(analysed, tmp_path, monkeypatch):
    monkeypatch.setattr("nervure.workflows.tracing.WHOLE_BYTES", 0)
    (folder,) = trace_files(analysed / "a.tif", tmp_path)
    monkeypatch.delattr("nervure.io.images.LazyImage.read")
    left = delete_twig(folder)
    assert (count_ends(folder), read_trace(folder).field) == ({"a": left}, read_trace(folder, corrected=False).field)


def test_a_skin_count_follows_and_outlasts_a_new_analysis(nervure, tmp_path):
    channels = skin_phantom((0.5, 0.5), (250, 130), geometry="section", rng=1).channels
    write_image(tmp_path / "s.tif", list(channels.values()))
    command, folder = ("skin", tmp_path / "s.tif", "--junction-channel", "2", "-o", tmp_path), tmp_path / "s"
    assert nervure(*command).status == 0
    bases = read_skin(folder).bases
    corrected = correct(folder, [RemoveCrossing(bases[0])])
    assert corrected["density"] == pytest.approx(summary(folder)["density"] * (1 - 1 / len(bases)))
    assert f"{len(bases) - 1} crossings" in nervure(*command, "--side", "top").err
    (pattern,) = read_points(folder).patterns.values()
    assert len(pattern.of_kind("base")) == len(read_skin(folder).bases) == len(bases) - 1


def test_track_follows_spines_links_and_exclusions(spines, nervure, tmp_path):
    days = sorted(spines.iterdir())

    def track():
        assert nervure("track", *days, "-o", tmp_path / "t").status == 0
        return pd.read_csv(tmp_path / "t/turnover.csv"), pd.read_csv(tmp_path / "t/tracks.csv")

    before, tracks = track()
    seen = tracks[tracks.seen_as == "spine"].groupby("track").filter(lambda rows: len(rows) == 3)
    paths = np.array([rows[["x_um", "y_um", "z_um"]] for _, rows in seen.groupby("track")])
    # The loneliest, since a parted spine would link to a close neighbour.
    one, other = paths[KDTree(paths[:, 1]).query(paths[:, 1], 2)[0][:, 1].argsort()[-2:]]
    correct(days[2], [DeleteSpine(one[2]), UnlinkSpines(other[2], "../day1", other[1])])
    after = track()[0]
    assert (after.stable[1], after.lost[1]) == (before.stable[1] - 2, before.lost[1] + 2)
    assert [entry.days for entry in find_samples(tmp_path / "t")] == [tuple(days)] * 3
    correct(days[1], [ExcludeSample()])
    assert track()[0][["from", "to"]].to_numpy().tolist() == [["day0", "day2"]]


def test_a_study_follows_spines_links_and_exclusions(analysed, nervure, tmp_path):
    rows = [f"{analysed / f'day{day}.tif'},a,m1,dendrite,{day},spines" for day in (2, 0, 1)]
    (tmp_path / "s.csv").write_text("\n".join(["file,group,subject,sample,day,analysis", *rows]))

    def study():
        assert nervure("study", tmp_path / "s.csv", "-o", tmp_path / "out").status == 0
        (turnover,) = (tmp_path / "out").glob("tracks/*/turnover.csv")
        return pd.read_csv(tmp_path / "out/samples.csv").set_index("day"), pd.read_csv(turnover)

    samples, turnover = study()
    days = find_samples(tmp_path / "out")[0].days
    assert [day.name for day in days] == samples.name.sort_index().tolist()
    tracks = pd.read_csv(next((tmp_path / "out").glob("tracks/*/tracks.csv"))).query("seen_as == 'spine'")
    heads = tracks[tracks.track == tracks.track.mode()[0]][["x_um", "y_um", "z_um"]].to_numpy()
    correct(days[1], [UnlinkSpines(heads[1], f"../{days[0].name}", heads[0])])
    assert study()[1].stable[0] == turnover.stable[0] - 1
    correct(days[0], [DeleteSpine(heads[0])])
    correct(days[2], [ExcludeSample("drifted")])
    after, turnover = study()
    assert (after.spines[0], after.status[2], len(turnover)) == (samples.spines[0] - 1, "excluded", 1)
    assert "drifted" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_train_learns_from_the_corrected_spines(spines, nervure, tmp_path):
    correct(spines / "day0", [DeleteSpine(surest(spines / "day0"))])
    correct(spines / "day1", [ExcludeSample()])
    assert nervure("train", spines, "--model", "gaussian", "--folds", "2", "-o", tmp_path / "m").status == 0
    scores = pd.read_csv(tmp_path / "m/scores.csv")
    assert scores.name.tolist() == ["day0", "day2"]
    assert scores.spines.tolist() == [summary(spines / "day0")["spines"] - 1, summary(spines / "day2")["spines"]]


def test_two_reviews_of_one_sample_keep_each_others_edits(spines):
    first, second = Revision(spines / "day0"), Revision(spines / "day0")
    heads = first.result.shapes.heads
    for revision, head in zip((first, second), heads, strict=False):
        revision.editor.do(DeleteSpine(head))
    first.save()
    second.save()
    assert len(read_spines(spines / "day0")) == len(second.result) == len(heads) - 2


def test_a_moved_image_is_found_by_its_content(analysed, nervure, tmp_path):
    image = shutil.copy(analysed / "a.tif", tmp_path / "a[1].tif")
    (folder,) = trace_files(image, tmp_path / "out")
    for name, source in {"wrong": analysed / "b.tif", "zright": image}.items():
        (tmp_path / name).mkdir()
        shutil.copy(source, tmp_path / name / image.name)
    image.unlink()
    with pytest.raises(InputError, match="--images"):
        delete_twig(folder)
    assert nervure("review", "--apply", folder, "--images", tmp_path).status == 0
    assert summary(folder / "corrected")["corrections"]["applied"] == 1


def test_a_blind_review_shuffles_and_names_nothing(traces, caplog):
    for number in range(6):
        shutil.copytree(traces / "a", traces / f"control{number}")
    review, plain = Review(traces, blind=True), [entry.folder for entry in Review(traces).entries]
    order = [entry.folder for entry in review.entries]
    assert sorted(order) == plain != order
    assert order == [entry.folder for entry in Review(traces, blind=True).entries]
    assert order != [entry.folder for entry in Review(traces, blind=True, seed=1).entries]
    assert [entry.label for entry in review.entries] == [f"Sample {number}" for number in range(1, 9)]
    caplog.set_level("INFO", "nervure")
    review.open(0)
    review.current.editor.do(Cut(review.current.result.positions[20]))
    review.save()
    (order[1] / "trace.swc").write_text("damaged")
    with pytest.raises(InputError) as error:
        review.open(1)
    assert "traces" not in str(error.value) + caplog.text


def test_review_says_what_it_lacks(traces, nervure, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "napari", None)
    outcome = nervure("review", traces)
    assert outcome.status == 2
    assert 'pip install "nervure[viewer]"' in outcome.err
    (tmp_path / "empty").mkdir()
    assert "no result" in nervure("review", "--apply", tmp_path / "empty").err
    assert "no folder" in nervure("review", "--apply", traces / "a/trace.swc").err
