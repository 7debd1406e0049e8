import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely

from nervure.io.points import read_points
from nervure.io.rois import Roi, write_rois
from nervure.io.skin import read_skin
from nervure.io.tiff_writer import write_image
from nervure.phantoms.skin import DRY_OBJECTIVE, Skin, skin_phantom
from nervure.skin.counting import count_nerves
from nervure.skin.outlines import mask_outline


def section(density=200, bright_field=False):
    skin = Skin(density=density, thickness=50, waviness=5)
    return skin_phantom((0.5, 0.5), (500, 150), geometry="section", skin=skin, bright_field=bright_field, rng=23)


@pytest.fixture
def phantom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = section()
    write_image("a.tif", [made.channels["membrane"], made.channels["nerves"]])
    return made


def summary(name="a"):
    return json.loads(Path("out", name, "summary.json").read_bytes())


def test_a_result_is_read_back_and_goes_into_the_statistics(nervure, phantom):
    write_image("bare.tif", list(section(density=0).channels.values())[::-1])
    assert nervure("skin", "a.tif", "bare.tif", "--junction-channel", 1, "-o", "out").status == 0
    assert (summary()["base_points"], summary("bare")["density"]) == (phantom.crossings, 0)
    assert (summary()["geometry"], summary()["bright_field"]) == ("section", False)
    for name in ("a", "bare"):
        stored = read_skin(f"out/{name}")
        again = count_nerves(stored.fibres, stored.epidermis)
        for key in ("base_points", "ends", "length_um", "density", "epidermal_thickness_um", "territory_share"):
            assert [stored.summary()[key], again.summary()[key]] == pytest.approx([summary(name)[key]] * 2, rel=1e-4)
    assert [len(pattern) for pattern in read_points("out").of_kind("base").patterns.values()] == [phantom.crossings, 0]
    assert nervure("summarize", "out/a/points.csv", "-o", "curves").status == 0


def test_masks_and_rois_give_the_epidermis_and_what_to_exclude(nervure, phantom):
    write_image("mask.tif", replace(phantom.mask, pixels=phantom.mask.pixels.astype(np.uint8) * 255))
    write_rois("band.zip", [Roi("area", [shapely.get_coordinates(mask_outline(phantom.mask))])], (0.5, 0.5))
    write_rois("fold.zip", [Roi("area", [np.array([(250, -9), (600, -9), (600, 200), (250, 200)])])], (0.5, 0.5))
    for given in ("mask.tif", "band.zip"):
        assert nervure("skin", "a.tif", "--channel", 2, "--epidermis", given, "-o", "out").status == 0
        assert summary()["base_points"] == phantom.crossings
        assert summary()["junction_length_mm"] * 1e3 == pytest.approx(phantom.extent, rel=0.02)
    assert nervure("skin", "a.tif", "--junction-channel", 1, "--exclude", "fold.zip", "-o", "out").status == 0
    assert summary()["base_points"] == (phantom.truth.of_kind("base").points[:, 0] < 250).sum()
    assert summary()["junction_length_mm"] * 1e3 == pytest.approx(phantom.extent / 2, rel=0.06)


def test_bright_field_is_recognised(nervure, phantom):
    write_image("slide.tif", list(section(bright_field=True).channels.values()), rgb=True)
    assert nervure("skin", "slide.tif", "-o", "out").status == 0
    assert (summary("slide")["bright_field"], summary("slide")["junction_source"]) == (True, "counterstain")
    assert summary("slide")["base_points"] == pytest.approx(phantom.crossings, abs=1)


def test_a_flat_image_says_that_it_has_no_base_points(nervure, phantom):
    pixels = np.zeros((100, 100), np.uint8)
    pixels[20:80, 49:51] = pixels[49:51, 50:80] = 200
    write_image("flat.tif", replace(phantom.mask, pixels=pixels))
    assert "no base points" in nervure("skin", "flat.tif", "-o", "out").err
    assert [summary("flat")[key] for key in ("base_points", "density", "ends", "mean_degree")] == [0, None, 3, 3]
    assert read_skin("out/flat").summary()["ends"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--channel"),
        (["--junction-channel", 3], "--junction-channel 3"),
        (["--junction-channel", 1, "--channel", 1], "different channels"),
        (["--bright-field"], "colour image"),
        (["--channel", 2, "--geometry", "above"], "give a stack"),
        (["--channel", 2, "--epidermis", "empty.tif"], "is empty"),
        (["--channel", 2, "--epidermis", "full.tif"], "no junction"),
    ],
)
def test_faults_get_one_line_and_leave_nothing(nervure, phantom, tmp_path, options, message):
    for name, value in (("empty", 0), ("full", 1)):
        write_image(f"{name}.tif", replace(phantom.mask, pixels=np.full(phantom.mask.pixels.shape, value, np.uint8)))
    status, _, err = nervure("skin", "a.tif", "-o", "out", *options)
    assert (status, err.count("\n")) == (2, 1)
    assert message in err
    assert not (tmp_path / "out" / "a").exists()


@pytest.mark.parametrize(("photons", "density", "status"), [(1.5, 700, 2), (5, 400, 0), (15, 0, 0)])
def test_a_dim_stack_is_counted_or_refused(nervure, tmp_path, photons, density, status):
    optics = replace(DRY_OBJECTIVE, photons=photons)
    made = skin_phantom((0.6, 0.6, 1.25), (130, 130, 60), skin=Skin(density=density), microscope=optics, rng=[51, 1])
    write_image(tmp_path / "a.tif", list(made.channels.values()))
    run = nervure("skin", tmp_path / "a.tif", "--junction-channel", 2, "-o", tmp_path / "out")
    assert (run.status, "too weak" in run.err) == (status, status == 2)
    if not status:
        assert len(read_skin(tmp_path / "out/a").bases) == pytest.approx(made.crossings, rel=0.15)


def test_a_pixel_size_in_nanometres_is_refused(nervure, phantom):
    run = nervure("skin", "a.tif", "--junction-channel", 1, "--voxel-size", "500,500", "-o", "out")
    assert (run.status, "too coarse" in run.err) == (2, True)
