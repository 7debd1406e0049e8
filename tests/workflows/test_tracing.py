import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from nervure.core import Image, InputError
from nervure.io import read_trace, write_image
from nervure.io.points import read_points
from nervure.phantoms import random_tree, render
from nervure.workflows.names import unique_names

FILES = {"trace.swc", "points.csv", "branches.csv", "sholl.csv", "windows.csv", "summary.json", "overlay.png"}
SWC = "1 3 0 0 0 1 -1\n2 3 3 4 0 1 1\n3 3 3 4 2 1 2\n"


def fibres(planes=9):
    """A T whose stem leaves the image."""
    pixels = np.zeros((planes, 100, 100))
    pixels[planes // 2, 30, 15:85] = pixels[planes // 2, 30:, 50] = 1
    pixels = ndimage.gaussian_filter(pixels, (0.7, 1.3, 1.3))
    return (200 * pixels / pixels.max()).astype(np.uint8)


@pytest.fixture
def stack(tmp_path):
    write_image(tmp_path / "cell.tif", Image(fibres(), (0.4, 0.4, 1)))
    return tmp_path / "cell.tif"


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize("method", ["ridge", "thinning"])
def test_a_result_is_whole_repeatable_and_read_back(nervure, stack, tmp_path, method):
    call = ("trace", stack, "-o", tmp_path / "out", "--method", method, "--root", "6,12,4", "--stages")
    assert nervure(*call).status == 0
    folder = tmp_path / "out/cell"
    first = {path.name: path.read_bytes() for path in folder.glob("[!.]*")}
    assert set(first) == FILES | {"stages.png"}
    assert nervure(*call).status == 0
    assert first == {path.name: path.read_bytes() for path in folder.glob("[!.]*")}

    result = read_trace(folder)
    assert result.summary["length_um"] == pytest.approx(55.5, rel=0.08)
    assert result.summary["length_um"] == pytest.approx(result.forest.length, abs=0.01)
    assert result.summary["length_um"] == pytest.approx(pd.read_csv(folder / "branches.csv")["length_um"].sum())
    assert result.summary["provenance"]["voxel_size_source"] == "ImageJ calibration"
    np.testing.assert_array_equal(result.open_image().read().pixels, fibres())
    (pattern,) = read_points(folder).patterns.values()
    assert sorted(pattern.marks["kind"]) == ["base", "branch", "cut", "end"]
    assert pattern.points.shape[1] == (3 if method == "ridge" else 2)
    write_image(stack, Image(fibres(5), (1, 1, 1)))
    with pytest.raises(InputError, match="not the image that was analysed"):
        result.open_image()


def test_an_empty_image_gives_zeros_and_an_empty_sample(nervure, tmp_path):
    write_image(tmp_path / "blank.tif", Image(np.zeros((4, 30, 30), np.uint8), (0.5, 0.5, 1)))
    assert nervure("trace", tmp_path / "blank.tif", "-o", tmp_path, "--stages").status == 0
    assert [summary(tmp_path / "blank")[key] for key in ("length_um", "trees", "ends", "mean_degree")] == [
        0,
        0,
        0,
        None,
    ]
    assert [len(pattern) for pattern in read_points(tmp_path / "blank").patterns.values()] == [0]


def test_all_time_points_of_an_inverted_channel(nervure, tmp_path):
    dark = 255 - fibres(1)[0]
    pixels = np.array([[dark * 0, dark], [dark * 0, dark * 0]])
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata={"axes": "TCYX"}, photometric="minisblack")
    options = ("--channel", 2, "--voxel-size", "0.4,0.4", "--invert", "--method", "thinning")
    assert nervure("trace", tmp_path / "a.ome.tif", "-o", tmp_path / "out", "--time", "all", *options).status == 0
    assert [summary(tmp_path / "out" / name)["trees"] for name in ("a_t1", "a_t2")] == [1, 0]
    assert read_trace(tmp_path / "out/a_t1").open_image()[30, 50] > 150


def test_a_scene_that_cannot_be_traced_fails_alone(nervure, data, tmp_path):
    options = ("--scene", "all", "--channel", 1, "--method", "thinning")
    outcome = nervure("trace", data / "formats/lif/xz-example.lif", "-o", tmp_path, *options)
    assert outcome.status == 2 and "2 of 3 inputs failed" in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["xz-example_s2"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--channel", "GFP"), "does not name one channel"),
        (("--voxel-size", "1"), "X,Y"),
        (("--sholl-step", 0), "Sholl"),
    ],
)
def test_a_fault_is_one_line_and_leaves_nothing(nervure, stack, tmp_path, options, cause):
    outcome = nervure("trace", stack, "-o", tmp_path / "out", *options)
    assert outcome.status == 2 and outcome.err.count("\n") == 1 and cause in outcome.err
    assert not list(tmp_path.glob("out/*"))


def test_one_bad_input_does_not_stop_the_others(nervure, tmp_path):
    (tmp_path / "good.swc").write_text(SWC)
    (tmp_path / "bad.swc").write_text("1 2 3")
    outcome = nervure(
        "measure", *(tmp_path / f"{name}.swc" for name in ("bad", "absent", "good")), "-o", tmp_path / "o"
    )
    assert outcome.status == 2 and "bad.swc: line 1" in outcome.err and "absent.swc: No such file" in outcome.err
    assert [path.name for path in (tmp_path / "o").iterdir()] == ["good"]
    assert summary(tmp_path / "o/good")["length_um"] == 7


def test_an_swc_file_in_voxels_is_scaled(nervure, tmp_path):
    (tmp_path / "a.swc").write_text(SWC)
    assert nervure("measure", tmp_path / "a.swc", "-o", tmp_path, "--voxel-size", "2,2,0.5").status == 0
    assert summary(tmp_path / "a")["length_um"] == 11
    assert nervure("measure", tmp_path / "a.swc", "-o", tmp_path, "--voxel-size", "2,2").status == 2


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["d/a.tif", "d/b.ome.tif", "d/c.1.swc", "d/e.ome.zarr"], ["a", "b", "c.1", "e"]),
        (["d/m1/a.tif", "d/m2/a.tif", "d/b.tif"], ["m1_a", "m2_a", "b"]),
        (["d/a.tif", "d/A.czi"], ["a_tif", "A_czi"]),
        (["d/m/a.tif", "d/n/a.tif", "m_a.tif", "m_a_2.tif"], ["m_a", "n_a", "m_a_3", "m_a_2"]),
        ([". .tif", ".a.tif"], ["image", "a"]),
    ],
)
def test_names_never_collide(paths, names):
    assert unique_names([Path(path) for path in paths]) == names


def test_a_later_run_does_not_replace_the_result_of_a_namesake(nervure, tmp_path):
    for folder, text in (("one", SWC), ("two", SWC.replace("3 4", "6 8"))):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.swc").write_text(text)
    assert nervure("measure", tmp_path / "one/a.swc", "-o", tmp_path / "out").status == 0
    assert "result of another input" in nervure("measure", tmp_path / "two/a.swc", "-o", tmp_path / "out").err
    assert summary(tmp_path / "out/a")["length_um"] == 7


def test_tracing_loads_none_of_the_slow_libraries(stack, tmp_path):
    code = "import sys; from nervure.cli.app import run; assert not run(sys.argv[1:]); print(*sys.modules)"
    call = [sys.executable, "-c", code, "trace", stack, "-o", tmp_path / "out"]
    loaded = set(subprocess.run(call, capture_output=True, text=True, check=True).stdout.split())
    assert "tifffile" in loaded and not loaded & {"matplotlib", "pandas", "zarr", "openreadout", "shapely"}


def test_the_wrong_contrast_is_pointed_out(nervure, tmp_path):
    image = render(random_tree((40, 40), tips=4, rng=0), (0.3, 0.3), rng=0)
    write_image(tmp_path / "dark.tif", Image(image.pixels.max() - image.pixels, image.voxel_size))
    assert "if so, give --invert" in nervure("trace", tmp_path / "dark.tif", "-o", tmp_path / "a").err
    assert "--invert" not in nervure("trace", tmp_path / "dark.tif", "--invert", "-o", tmp_path / "b").err
