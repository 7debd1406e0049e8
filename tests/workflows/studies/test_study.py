import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import stats

import nervure as nv
from nervure.edits import DeleteBranch, ExcludeSample
from nervure.io.points import write_points
from nervure.io.tiff_writer import write_image
from nervure.phantoms import Tissue, random_tree, spiny_series
from nervure.workflows import run_study, tracing
from nervure.workflows.corrections import correct
from nervure.workflows.studies import analysing, stamps

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def analysed(monkeypatch):
    """Returns the names of the samples that were analysed since it was last called."""
    names, analyse = [], analysing.analyse
    monkeypatch.setattr(analysing, "analyse", lambda job, *more: names.append(job.name) or analyse(job, *more))
    return lambda: [names.pop(0) for _ in list(names)]


def table(tmp_path, name="samples"):
    return pd.read_csv(tmp_path / f"out/{name}.csv")


def test_numbers_are_those_of_the_single_command(sheet, tmp_path, nervure):
    outcome = nervure("study", sheet(subject=["p", "q", "p", "r"]), "-o", tmp_path / "out", "--jobs", 1)
    assert outcome.status == 0
    lengths = [nv.trace(nv.read_image(tmp_path / f"{number}.tif")).length for number in range(4)]
    assert table(tmp_path).length_um.tolist() == pytest.approx(lengths)
    assert table(tmp_path, "subjects").length_um.tolist() == pytest.approx([np.mean(lengths[::2]), *lengths[1::2]])
    assert "nothing was compared" in outcome.out


def test_a_faulty_sheet_starts_no_work(sheet, tmp_path, nervure):
    outcome = nervure("study", sheet(["0.tif", "gone.tif", "1.tif"], group=["a", "b", ""]), "-o", tmp_path / "out")
    assert outcome.status == 2
    assert [line.split(": ")[2] for line in outcome.err.splitlines()] == ["row 3", "row 4"]
    assert not (tmp_path / "out").exists()


def test_a_users_files_are_not_replaced(sheet, tmp_path, nervure):
    path = sheet().rename(tmp_path / "samples.csv")
    before = path.read_bytes()
    assert nervure("study", path, "-o", tmp_path).status == 2
    assert path.read_bytes() == before


def test_a_rerun_does_only_what_changed(sheet, tmp_path, analysed, monkeypatch):
    path, out = sheet(), tmp_path / "out"
    run_study(path, out)
    assert analysed() == ["0", "1", "2", "3"]
    written = (out / "report.html").stat().st_mtime_ns
    (tmp_path / "0.tif").touch()
    run_study(path, out)
    assert (analysed(), (out / "report.html").stat().st_mtime_ns) == ([], written)

    before = (tmp_path / "1.tif").stat()
    shutil.copyfile(tmp_path / "5.tif", tmp_path / "1.tif")
    os.utime(tmp_path / "1.tif", ns=(before.st_atime_ns, before.st_mtime_ns))
    (out / "samples/2/overlay.png").unlink()
    run_study(sheet(method=["", "", "", "thinning"], group=["x", "y", "x", "y"]), out)
    assert analysed() == ["1", "2", "3"]
    assert table(tmp_path).group.tolist() == ["x", "y", "x", "y"]
    monkeypatch.setattr(stamps, "__version__", "99")
    run_study(path, out)
    assert len(analysed()) == 4


def test_a_bad_image_fails_alone_and_leaves_no_old_numbers(sheet, tmp_path, nervure):
    command = "study", sheet(), "-o", tmp_path / "out", "--jobs", 1
    nervure(*command)
    (tmp_path / "2.tif").write_bytes(b"II*\0 cut short")
    outcome = nervure(*command)
    page, samples = (tmp_path / "out/report.html").read_text(), table(tmp_path)
    assert outcome.status == 2
    assert "Row 4, 2.tif" in outcome.err
    assert "<td>2.tif</td>" in page and "This study is incomplete" in page and str(tmp_path) not in page
    assert samples.status.tolist() == ["ok", "ok", "failed", "ok"]
    assert samples.length_um.isna().tolist() == [False, False, True, False]


def test_other_commands_leave_out_samples_that_failed_or_left_the_sheet(sheet, tmp_path, caplog):
    run_study(sheet(), tmp_path / "out")
    (tmp_path / "1.tif").write_bytes(b"broken")
    run_study(sheet(["0.tif", "1.tif", "2.tif"]), tmp_path / "out")
    assert [key.sample for key in nv.read_points(tmp_path / "out/samples").patterns] == ["0", "2"]
    assert "is left out: it failed" in caplog.text
    assert len(nv.read_points(tmp_path / "out/samples/3")) == 1


def test_a_study_in_which_everything_fails_still_reports(sheet, tmp_path, monkeypatch):
    monkeypatch.setattr(analysing, "trace_file", lambda *arguments, **options: 1 / 0)
    result = run_study(sheet(), tmp_path / "out")
    assert (result.status, result.findings) == (1, ("No sample could be analysed.",))
    assert "ZeroDivisionError" in result.report.read_text()


def test_corrections_count_at_once_and_survive_changes_to_the_sheet(sheet, tmp_path, analysed):
    out = tmp_path / "out"
    run_study(sheet(), out)
    automatic, points = table(tmp_path), pd.read_csv(out / "samples/0/points.csv")
    tip = points[points.kind == "end"].iloc[0]
    correct(out / "samples/0", [DeleteBranch((tip.x_um, tip.y_um, 0.0))])
    correct(out / "samples/1", [ExcludeSample("folded")])
    analysed()
    run_study(sheet(), out)
    corrected, page = table(tmp_path), (out / "report.html").read_text()
    assert not analysed()
    assert corrected.ends[0] == automatic.ends[0] - 1
    assert (corrected.corrections[0], corrected.status[1], corrected.reason[1]) == (1, "excluded", "folded")
    assert table(tmp_path, "subjects").subject.tolist() == ["s0", "s2", "s3"]
    assert "1 correction</a>" in page and "folded" in page

    # The image is renamed, another takes its name, and an option changes.
    (tmp_path / "0.tif").rename(tmp_path / "moved.tif")
    (tmp_path / "new").mkdir()
    (tmp_path / "4.tif").rename(tmp_path / "new/0.tif")
    run_study(sheet(["new/0.tif", "moved.tif"], sholl_step="2"), out)
    again = table(tmp_path)
    assert analysed() == again.name.tolist() == ["0_2", "0"]
    assert (again.corrections.tolist(), again.ends[1]) == ([0, 1], corrected.ends[0])
    assert (out / "samples/1/corrections.json").exists()


def test_corrections_stay_with_their_channel_when_another_is_added(sheet, tmp_path):
    write_image(tmp_path / "two.tif", [nv.read_image(tmp_path / "0.tif")] * 2)
    run_study(sheet(["two.tif"], channel="2"), tmp_path / "out")
    correct(tmp_path / "out/samples/two", [ExcludeSample("bleached")])
    run_study(sheet(["two.tif"] * 2, channel=["1", "2"]), tmp_path / "out")
    assert table(tmp_path).status.tolist() == ["ok", "excluded"]


def test_equal_file_names_do_not_collide_and_sites_are_not_pooled(sheet, tmp_path):
    for number, name in enumerate(["x/a.tif", "y/a.tif", "y/A.tif"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(tmp_path / f"{number}.tif", tmp_path / name)
    path = sheet(
        ["x/a.tif", "y/a.tif", "y/A.tif"],
        group="a",
        subject="s",
        site=["foot", "calf", "foot"],
        bright_field=["", "", "yes"],
    )
    run_study(path, tmp_path / "out")
    samples, subjects = table(tmp_path), table(tmp_path, "subjects")
    assert samples.name.str.lower().nunique() == samples.length_um.nunique() == 3
    assert subjects.length_um.tolist() == samples.length_um.tolist()
    assert "never pooled" in (tmp_path / "out/report.html").read_text()


def test_doubtful_samples_come_first(sheet, tmp_path):
    image = nv.read_image(tmp_path / "2.tif")
    write_image(tmp_path / "2.tif", replace(image, pixels=np.minimum(image.pixels, image.pixels.max() // 3)))
    write_image(tmp_path / "3.tif", replace(image, pixels=np.random.default_rng(0).poisson(50, image.shape)))
    page = run_study(sheet(), tmp_path / "out").report.read_text()
    assert table(tmp_path).doubts.fillna("").str[:9].tolist() == ["", "", "saturated", "nothing w"]
    assert sorted("0123", key=lambda name: page.index(f"Overlay of {name}")) == [*"2301"]


def test_work_by_hand(sheet, tmp_path):
    tree = random_tree((30, 30), tips=4, branch_length=8, rng=0)
    nv.write_swc(tmp_path / "tree.swc", tree)
    rng, box = np.random.default_rng(0), nv.Box((0, 0), (100, 200))
    kinds = {"s1": ["base", "end", "end"], "s2": ["base", "base", "end"], "s3": []}
    patterns = {
        nv.Sample(subject=s): nv.PointPattern(box.uniform(len(k), rng), box, {"kind": k}) for s, k in kinds.items()
    }
    write_points(tmp_path, nv.Study(patterns))
    path = sheet(["tree.swc", *["points.csv"] * 4], analysis="skin", junction_length_mm=["0,5", "", "", "", ""])
    result = run_study(path, tmp_path / "out")
    samples = table(tmp_path)
    assert samples.density.tolist()[:4] == [2, 50, 100, 0]
    assert samples.density_unit.tolist()[:2] == ["per mm", "per mm²"]
    assert samples.length_um[0] == pytest.approx(tree.length, rel=1e-4)
    assert result.failures["a_s4"].startswith("0 of its samples fit a/s4")


def counted_by_hand(folder, counts):
    """A table of points with so many bases, by sample."""
    rng, box = np.random.default_rng(0), nv.Box((0, 0), (100, 200))
    patterns = {key: nv.PointPattern(box.uniform(n, rng), box, {"kind": ["base"] * n}) for key, n in counts.items()}
    write_points(folder, nv.Study(patterns))


def test_subjects_in_two_groups_get_a_paired_test_on_request(sheet, tmp_path, nervure):
    before, after = [20, 90, 200, 50, 140], [5, 60, 180, 12, 130]
    keys = [nv.Sample(group, f"p{subject}") for group in ("before", "after") for subject in range(5)]
    counted_by_hand(tmp_path, dict(zip(keys, before + after, strict=True)))
    path = sheet(["points.csv"] * 10, group=[k.group for k in keys], subject=[k.subject for k in keys], analysis="skin")
    outcome = nervure("study", path, "-o", tmp_path / "out", "--jobs", 1, "--paired")
    assert table(tmp_path, "differences").p_value[0] == pytest.approx(stats.ttest_rel(before, after).pvalue)
    assert "The paired difference is" in outcome.out
    assert "10 samples from 5 subjects" in (tmp_path / "out/report.html").read_text()
    nervure("study", path, "-o", tmp_path / "out", "--jobs", 1)
    assert "add --paired" in (tmp_path / "out/report.html").read_text()
    welch = stats.ttest_ind(before, after, equal_var=False)
    assert table(tmp_path, "differences").p_value[0] == pytest.approx(welch.pvalue)


def test_a_table_with_no_subjects_does_not_give_each_its_whole_group(sheet, tmp_path):
    counted_by_hand(tmp_path, {nv.Sample("a"): 100, nv.Sample("b"): 200})
    result = run_study(sheet(["points.csv"] * 4, analysis="skin"), tmp_path / "out")
    assert (result.status, len(result.failures)) == (2, 4)
    assert "rows 2, 4 would all take the same points" in result.failures["a_s0"]


def test_another_analysis_of_a_row_leaves_the_first_result(sheet, tmp_path):
    run_study(sheet(["0.tif"]), tmp_path / "out")
    assert run_study(sheet(["0.tif"], analysis="skin"), tmp_path / "out").status == 0
    assert table(tmp_path).name.tolist() == ["0_2"]
    assert nv.io.read_trace(tmp_path / "out/samples/0").summary["provenance"]["command"] == "trace"


def test_unlike_settings_and_a_trace_changed_by_hand_are_pointed_out(sheet, tmp_path):
    path = sheet(["0.tif", "1.tif"], method=["", "thinning"])
    run_study(path, tmp_path / "out")
    points = tmp_path / "out/samples/0/points.csv"
    points.write_text("".join(points.read_text().splitlines(keepends=True)[:-1]))
    page = run_study(path, tmp_path / "out").report.read_text()
    assert "differ in their method" in page and "points.csv was changed by hand" in page


def test_turnover_is_that_of_track_and_follows_an_edited_table(sheet, tmp_path, analysed):
    for day, phantom in enumerate(spiny_series((0.12, 0.12, 0.6), 2, loss=0.3, tissue=Tissue(size=(16, 8, 5)), rng=1)):
        write_image(tmp_path / f"day{day}.tif", phantom.image)
    path, out = sheet(["day1.tif", "day0.tif"], group="a", subject="m", analysis="spines", day=[7, 0]), tmp_path / "out"
    assert run_study(path, out).status == 0
    tracks = nv.workflows.track_folders([out / "samples/day0", out / "samples/day1"], tmp_path / "own", days=[0, 7])
    before = table(tmp_path)
    assert before.turnover[0] == pytest.approx(tracks.turnover()["turnover"][0])
    assert (before.interval_days[0], before.series.nunique()) == (7, 1)
    spines = out / "samples/day0/spines.csv"
    spines.write_text("".join(spines.read_text().splitlines(keepends=True)[:-3]))
    run_study(path, out)
    after = table(tmp_path)
    assert after.spines[1] == before.spines[1] - 3
    assert after.spines_before[0] < before.spines_before[0]
    assert json.loads(spines.with_name("summary.json").read_text())["spines"] == after.spines[1]
    assert after.automatic_count[1] == before.spines[1]
    assert "edited by hand" in (out / "report.html").read_text()
    analysed()
    assert (run_study(path, out).status, analysed()) == (0, [])


def test_a_large_image_is_traced_in_blocks_by_itself(sheet, tmp_path, monkeypatch):
    whole = tracing.trace_file(tmp_path / "0.tif", tmp_path / "whole")
    monkeypatch.setattr(tracing, "WHOLE_BYTES", 1000)
    run_study(sheet(["0.tif"]), tmp_path / "out")
    summary = json.loads((tmp_path / "out/samples/0/summary.json").read_text())
    assert summary["provenance"]["blocks"] and not whole["provenance"]["blocks"]
    assert summary["length_um"] == pytest.approx(whole["length_um"], rel=0.02)
    assert summary["field"] == json.loads(json.dumps(whole["field"]))


def test_a_drafted_sheet_runs_and_is_never_overwritten(sheet, tmp_path, nervure):
    names = ["ko/m10/a.tif", "ko/m2/a.tif", "wt/m1/a.tif", "wt/stray.tif", "wt/m1/._a.tif"]
    for number, name in enumerate(names):
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / f"{number}.tif", tmp_path / "tree" / name)
    command = "sheet", tmp_path / "tree", "-o", tmp_path / "plans/draft.csv", "--analysis", "trace"
    assert "wt/stray.tif" in nervure(*command).err
    assert nervure(*command).status == 2
    assert run_study(tmp_path / "plans/draft.csv", tmp_path / "out").status == 0
    assert table(tmp_path)[["group", "subject"]].to_numpy().tolist() == [["ko", "m2"], ["ko", "m10"], ["wt", "m1"]]


def test_all_time_points_of_a_file_become_samples(sheet, tmp_path):
    frame = nv.read_image(tmp_path / "0.tif").pixels
    metadata = {"axes": "TYX", "unit": "um"}
    tifffile.imwrite(
        tmp_path / "film.tif", np.stack([frame, frame[::-1]]), imagej=True, resolution=(2.5, 2.5), metadata=metadata
    )
    assert run_study(sheet(["film.tif"], time="all"), tmp_path / "out").status == 0
    assert table(tmp_path).name.tolist() == ["film_t1", "film_t2"]
    assert table(tmp_path, "subjects").samples.tolist() == [2]
