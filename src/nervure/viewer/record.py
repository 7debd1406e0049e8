"""The part of the review panel that lists a sample's corrections, takes them back and saves them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy import QtWidgets as qt
from qtpy.QtGui import QColor

from nervure.edits.types import Edit, ExcludeSample
from nervure.viewer.controller import Controller
from nervure.viewer.controls import WARNING, button, row, section


class Record:
    """`box` holds its widgets."""

    def __init__(self, controller: Controller, save: Callable[[], object]) -> None:
        self._control, self._listed = controller, list[str]()
        attempt, self.edits = controller.attempt, qt.QListWidget()
        # The list takes what room is left, so that a small window still shows the buttons below it.
        self.edits.setSizePolicy(qt.QSizePolicy.Policy.Preferred, qt.QSizePolicy.Policy.Ignored)
        self.edits.setMinimumHeight(50)
        self.edits.setWordWrap(True)
        self.edits.setToolTip("Double-click a correction to see its place")
        self.edits.itemDoubleClicked.connect(self._visit)
        self.undo = button("Undo", partial(attempt, controller.undo), "Ctrl+Z")
        self.redo = button("Redo", partial(attempt, controller.redo), "Ctrl+Shift+Z")
        self.remove = button("Remove", lambda: attempt(controller.forget, self.edits.currentRow()))
        self.edits.currentRowChanged.connect(lambda at: self.remove.setEnabled(at >= 0))
        self.exclude, self.save = button("", partial(attempt, self._exclude)), button("Save", save, "S")
        self.box = section("", self.edits, row(self.undo, self.redo, self.remove), row(self.exclude, self.save))

    def refresh(self) -> None:
        control, revision = self._control, self._control.current
        self.box.setVisible(revision is not None)
        if revision is None or control.review is None:
            return
        edits, unfit = revision.editor.current.edits, revision.editor.current.unfit
        self.box.setTitle(f"Corrections: {len(edits)}" + f", of which {len(unfit)} no longer fit" * bool(unfit))
        lines = [
            f"{at + 1}. {_words(edit)}" + (f" – {unfit[at]}" if at in unfit else "") for at, edit in enumerate(edits)
        ]
        if lines != self._listed:
            self._listed = lines
            self.edits.clear()
            self.edits.addItems(lines)
            for item in filter(None, map(self.edits.item, unfit)):
                item.setForeground(QColor(WARNING))
            self.edits.scrollToBottom()
        self.undo.setEnabled(control.can_undo)
        self.redo.setEnabled(control.can_redo)
        self.remove.setEnabled(self.edits.currentRow() >= 0)
        self.exclude.setText("Exclude sample…" if revision.corrections.exclusion is None else "Include sample")
        self.save.setText("Save •" if control.review.unsaved else "Save")

    def _visit(self) -> None:
        if (revision := self._control.current) and (at := revision.corrections.edits[self.edits.currentRow()].place):
            self._control.stage.look_at(revision, at)
            self._control.stage.point_out([(revision, np.array(at))])

    def _exclude(self) -> None:
        assert self._control.current
        if self._control.current.corrections.exclusion is not None:
            return self._control.include()
        reason, agreed = qt.QInputDialog.getText(self.box, "Exclude this sample", "The reason, for the report:")
        return self._control.do(ExcludeSample(reason.strip())) if agreed else None


def _words(edit: Edit) -> str:
    """With no file name among them, since a review may be blind."""
    details = [str(getattr(edit, name, "")) for name in ("shape", "reason", "bits")]
    place = f"at {edit.place[0]:.1f}, {edit.place[1]:.1f}" if edit.place else ""
    return " ".join(filter(None, [edit.kind().replace("-", " "), *details, place]))
