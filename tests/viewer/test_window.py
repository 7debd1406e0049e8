"""Reviews driven by Qt's own mouse and key events."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from nervure.io import read_trace, write_image
from nervure.io.skin import read_skin
from nervure.io.spines import read_spines
from nervure.morphometry.branches import find_branches
from nervure.phantoms import Tissue, random_tree, render, spiny_series
from nervure.phantoms.skin import skin_phantom
from nervure.workflows.review import Review


class Person:
    def __init__(self, viewer, wait):
        self.viewer, self.wait = viewer, wait
        self.canvas = viewer.window._qt_viewer.canvas

    def open(self, *folders, **options):
        from nervure.viewer.window import open_review

        self.panel = open_review(Review(folders, **options), self.viewer)
        self.control = self.panel.controller
        self.wait(lambda: not self.control.is_tracking)

    @property
    def result(self):
        return self.control.current.result

    def press(self, key, modifier="NoModifier"):
        from qtpy.QtCore import Qt
        from qtpy.QtTest import QTest

        QTest.keyClick(self.canvas.native, getattr(Qt.Key, f"Key_{key}"), getattr(Qt.KeyboardModifier, modifier))

    def click(self, at, button="LeftButton", half=None, drag=0, double=False):
        """At an (x, y[, z]) in µm, found on the screen by napari's own mapping."""
        from qtpy.QtCore import QPoint, Qt
        from qtpy.QtTest import QTest

        dims, box = self.viewer.dims, half or (0, 0)
        origin, down, right = (self.viewer.canvas_to_world(pixel, box) for pixel in [(0, 0), (1, 0), (0, 1)])
        offset = np.array([*at, 0][: dims.ndim])[::-1] - origin
        y, x = (offset @ step / (step @ step) for step in (down - origin, right - origin))
        point, button = QPoint(round(x), round(y)), getattr(Qt.MouseButton, button)
        QTest.mousePress(self.canvas.native, button, pos=point)
        if drag:
            QTest.mouseMove(self.canvas.native, point + QPoint(drag, 0))
        QTest.mouseRelease(self.canvas.native, button, pos=point + QPoint(drag, 0))
        if double:
            QTest.mouseDClick(self.canvas.native, button, pos=point)
            QTest.mouseRelease(self.canvas.native, button, pos=point)


@pytest.fixture
def person(viewer, wait):
    return Person(viewer, wait)


def apart(heads, count):
    """The heads that lie farthest from any other, seen from above."""
    gaps = np.sort(np.linalg.norm(heads[:, None, :2] - heads[:, :2], axis=2), axis=1)[:, 1]
    return heads[np.argsort(-gaps)[:count]]


def test_spines_are_edited_saved_reopened_and_reported_by_study(person, viewer, data, nervure, tmp_path):
    sheet, out = tmp_path / "sheet.csv", tmp_path / "out"
    sheet.write_text(f"file,group,subject,analysis\n{data / 'spines3d/d0_t0.tif'},treated,mouse7,spines\n")
    assert nervure("study", sheet, "-o", out).status == 0
    (folder,) = (out / "samples").glob("*/")
    automatic = (folder / "spines.csv").read_bytes()
    person.open(out)
    count, heads = len(person.result), apart(person.result.shapes.heads, 4)
    assert viewer.layers["image"].scale == pytest.approx([1, 0.12, 0.12], rel=0.02)
    assert sorted(map(tuple, viewer.layers["points"].data[:, ::-1])) == sorted(map(tuple, person.result.shapes.heads))

    person.press("D")
    person.click(heads[0], drag=30)
    assert len(person.result) == count
    for head in heads[:3]:
        person.click(head)
    person.press("Z", "ControlModifier")
    assert f"{count - 2} spines" in person.panel.counts.text()
    person.press("A")
    low, high = person.control.current.sample.image.bounds
    beside = person.result.backbone.positions + np.array([0, 1.5, 0])
    beside = beside[((low < beside) & (beside < high - 0.5)).all(axis=1)]
    new = beside[KDTree(person.result.candidates.heads).query(beside)[0].argmax()]
    person.press("P")
    viewer.dims.set_point(0, new[2])
    person.click(new)
    assert not person.control.message
    person.press("P")
    person.press("F")
    person.click(heads[3])
    person.press("S")
    edits = person.control.current.corrections.edits
    assert [edit.kind() for edit in edits] == ["delete-spine", "delete-spine", "add-spine", "reclassify-spine"]

    viewer.window.remove_dock_widget(person.panel)
    viewer.layers.clear()
    person.open(out)
    assert person.control.current.corrections.edits == edits
    assert (len(person.result), person.panel.record.edits.count()) == (count - 1, 4)
    assert np.linalg.norm(person.result.shapes.heads[-1, :2] - new[:2]) < 0.6
    assert (folder / "spines.csv").read_bytes() == automatic

    assert nervure("study", sheet, "-o", out).status == 0
    assert pd.read_csv(out / "samples.csv")[["spines", "corrections"]].to_numpy().tolist() == [[count - 1, 4]]
    assert "4 corrections" in (out / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    from nervure.workflows.spines import spines_files

    home = tmp_path_factory.mktemp("series")
    for day, phantom in enumerate(spiny_series((0.12, 0.12, 0.5), 2, tissue=Tissue(density=0.5), loss=0, rng=2)):
        write_image(home / f"treated{day}.tif", phantom.image)
    spines_files(sorted(home.glob("*.tif")), home / "out")
    return home / "out"


@pytest.fixture
def days(series, tmp_path):
    return shutil.copytree(series, tmp_path / "days")


def test_slider_doubts_and_clicks_in_a_plane_and_in_3d(person, viewer, days):
    person.open(days / "treated0")
    start, slider = person.result, person.panel.conciseness
    slider.setValue(slider.maximum())
    assert len(viewer.layers["points"].data) == len(start.at(25)) < len(start)
    slider.setValue(0)
    person.press("Z", "ControlModifier")
    assert (person.result, slider.value()) == (start, round(10 * start.conciseness))

    closest = np.argsort(np.abs(start.bits_saved))[:2]
    person.press("N")
    assert viewer.scene.camera.center[-2:] == pytest.approx(start.candidates.heads[closest[0], 1::-1])
    person.press("K")
    person.press("R")
    assert person.result.verdicts[closest].tolist() == [1, -1]

    person.press("Escape")
    viewer.reset_view()
    count, (one, other) = len(person.result), apart(person.result.shapes.heads, 2)
    person.press("P")
    viewer.dims.set_point(0, one[2])
    person.press("M")
    person.click(one)
    person.click(to := one + np.array([0.4, 0, 0]))
    assert person.result.shapes.heads[-1] == pytest.approx([*to[:2], viewer.dims.point[0]], abs=0.05)
    viewer.dims.ndisplay = 3
    viewer.scene.camera.angles = (10, 20, 25)
    person.press("D")
    person.click(other)
    assert len(person.result) == count - 1
    assert person.control.current.corrections.edits[-1].at == pytest.approx(other, abs=1e-3)
    assert not viewer.layers["points"].editable


def test_a_double_click_steps_two_classes_deletes_one_spine_and_zooms_only_with_no_tool(person, viewer, days):
    person.open(days / "treated0")
    head, zoom = apart(person.result.shapes.heads, 1)[0], viewer.scene.camera.zoom
    for key in "FDD":
        person.press(key)
        person.click(head, double=True)
    kinds = [edit.kind() for edit in person.control.current.corrections.edits]
    assert kinds == ["reclassify-spine", "reclassify-spine", "delete-spine"]
    assert viewer.scene.camera.zoom == pytest.approx(2 * zoom)


def test_days_are_unlinked_and_linked_blind(person, viewer, days, nervure, tmp_path, dialogs):
    from qtpy.QtWidgets import QComboBox, QLabel

    person.open(days, series=True, blind=True)
    person.panel.go_to(next(k for k, entry in enumerate(person.control.review.entries) if entry.folder.name[-1] == "1"))
    control, grid = person.control, viewer.canvas.grid
    person.wait(lambda: control.days)
    stable, later = control.days.tracks.turnover()["stable"][0], apart(person.result.shapes.heads, 1)[0]
    halves = [grid.position(viewer.layers.index(name), viewer.layers) for name in ("points, day before", "points")]
    assert halves[0] != halves[1]
    before = viewer.layers["points, day before"]
    shown = (before.data + before.translate)[:, ::-1]
    earlier = shown[np.linalg.norm(shown - later, axis=1).argmin()]
    assert np.linalg.norm(earlier - later) < 1

    person.press("U")
    person.click(earlier, half=halves[0])
    person.wait(lambda: control.days)
    assert control.days.tracks.turnover()["stable"][0] == stable - 1
    person.press("S")
    assert f"{stable - 1} stable" in nervure("track", *sorted(days.iterdir()), "-o", tmp_path / "t").out
    person.press("L")
    person.click(later, half=halves[1])
    person.click(earlier, half=halves[0])
    person.wait(lambda: control.days)
    assert control.days.tracks.turnover()["stable"][0] == stable

    window = viewer.window._qt_window
    texts = [window.windowTitle(), *(repr((layer.name, layer.metadata, layer.source)) for layer in viewer.layers)]
    texts += [each.text() for each in window.findChildren(QLabel)]
    texts += [box.itemText(k) for box in window.findChildren(QComboBox) for k in range(box.count())]
    texts += [person.panel.record.edits.item(k).text() for k in range(2)]
    assert "treated" not in " ".join(texts)


def test_nothing_unsaved_is_lost_without_a_question(person, viewer, days, dialogs, monkeypatch):
    person.open(days)
    window, count = viewer.window._qt_window, len(person.result)
    person.press("D")
    person.click(person.result.shapes.heads[0])
    dialogs.answers += ["Cancel", "Cancel", "Save", "Save"]
    assert not window.close()
    person.press("BracketRight")
    assert person.control.review.index == 0

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert not window.close()
    assert window.isVisible()
    assert "No space" in person.panel.message.text()
    assert not (days / "treated0/corrections.json").exists()
    person.press("BracketRight")
    assert (person.control.review.index, len(read_spines(days / "treated0"))) == (1, count - 1)

    monkeypatch.setattr("qtpy.QtWidgets.QInputDialog.getText", lambda *_: ("out of focus", True))
    person.panel.record.exclude.click()
    dialogs.answers.append("Save")
    viewer.window.remove_dock_widget(person.panel)
    assert len(dialogs.asked) == 5
    assert json.loads((days / "treated1/corrections.json").read_bytes())["edits"][0]["reason"] == "out of focus"


def test_a_skin_section_is_corrected(person, nervure, tmp_path):
    channels = skin_phantom((0.5, 0.5), (250, 130), geometry="section", rng=1).channels
    write_image(tmp_path / "s.tif", list(channels.values()))
    assert nervure("skin", tmp_path / "s.tif", "--junction-channel", "2", "-o", tmp_path).status == 0
    person.open(tmp_path / "s")
    start = person.result
    junction, count = start.junction.points, len(start.bases)
    person.press("W")
    # Two fibres touch right at this junction, so the line must follow it closely to give the same count.
    for corner in junction[np.linspace(0, len(junction) - 1, 40).astype(int)]:
        person.click(corner[:2])
    person.press("Return")
    assert (person.result.epidermis.source, len(person.result.bases)) == ("drawn", count)
    person.press("D")
    person.click(apart(start.bases, 1)[0, :2])
    assert len(person.result.bases) == count - 1
    person.press("A")
    person.click(junction[np.abs(junction[:, :1] - start.bases[:, 0]).min(axis=1).argmax(), :2])
    assert len(person.result.bases) == count
    person.press("E")
    for corner in [(-5, 5), (125, 5), (125, 125), (-5, 125)]:
        person.click(corner)
    person.click((0, 0), "RightButton")
    person.press("S")
    saved = read_skin(tmp_path / "s")
    assert saved.extent == pytest.approx(start.extent / 2, rel=0.06)
    assert saved.bases == pytest.approx(person.result.bases, abs=1e-3)
    assert saved.bases[:, 0].min() > 125


def test_an_open_image_is_traced_in_the_background_and_then_corrected(person, viewer, wait, tmp_path):
    truth = random_tree((60, 60), tips=6, rng=0)
    image = render(truth, (0.3, 0.3), bounds=((0, 0, 0), (60, 60, 0)), rng=0)
    viewer.add_image(np.zeros((200, 200)), name="something else")
    viewer.add_image(image.pixels, name="../my neuron")
    panel = viewer.window.add_plugin_dock_widget("nervure", "Analyse")[1]
    panel.out.setText(str(tmp_path))
    panel.start.click()
    wait(lambda: not panel.job)
    assert "no voxel size" in panel.status.text()

    panel.voxel_size.setText("0.3, 0.3")
    panel.start.click()
    wait(lambda: panel.status.text() == "Analysing…")
    assert panel.progress.isVisible()
    panel.cancel.click()
    wait(lambda: not panel.job)
    assert (panel.status.text(), [path.name for path in tmp_path.iterdir()]) == ("Cancelled.", ["images"])

    panel.start.click()
    wait(lambda: not panel.job)
    person.panel = viewer.window.dock_widgets["Review (nervure)"]
    person.control = person.panel.controller
    wait()
    start = person.result
    assert start.length == pytest.approx(truth.length, rel=0.1)
    branches = find_branches(start)
    way = [branches.end[np.argmax(branches.lengths * (start.child_counts[branches.end] == 0))]]
    while len(way) < 22:
        way.append(start.parents[way[-1]])
    assert start.child_counts[way].max() == 1
    tip, near, middle, far = start.positions[[way[0], way[8], way[14], way[20]], :2]
    trees = []
    for key, clicks in {"T": [middle], "J": [near, far], "G": [tip]}.items():
        person.press(key)
        for at in clicks:
            person.click(at)
        assert not person.control.message
        trees.append(len(person.result.roots))
    assert trees == [2, 1, 1]
    assert person.result.length == pytest.approx(start.length, abs=0.5)
    assert person.result.positions[person.result.roots[0], :2] == pytest.approx(tip)
    person.press("B")
    person.click(start.positions[start.roots[0], :2])
    person.press("S")
    assert 0 < read_trace(person.control.current.folder).forest.length == pytest.approx(person.result.length, abs=0.01)
    assert person.result.length < start.length - 2
