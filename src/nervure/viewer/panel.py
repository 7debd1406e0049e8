"""The review panel."""

import html
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import napari
from qtpy import QtWidgets as qt
from qtpy.QtCore import QEvent, QObject, QSignalBlocker, Qt

from nervure.edits.types import SetConciseness
from nervure.skin.innervation import Innervation
from nervure.spines.result import Spines
from nervure.viewer.captions import counts, legend
from nervure.viewer.controller import Controller
from nervure.viewer.controls import WARNING, button, label, row, section
from nervure.viewer.record import Record
from nervure.viewer.tools import LINK_TOOLS, SKIN_TOOLS, SPINE_TOOLS, TRACE_TOOLS, Tool
from nervure.workflows.review import Review

STEPS_PER_BIT, MOST_BITS = 10, 25
_Answer = qt.QMessageBox.StandardButton


class ReviewPanel(qt.QScrollArea):
    """Goes through the samples of a `Review`, and asks before any edit would be lost."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer, self.controller = napari_viewer, Controller(napari_viewer, self.refresh)
        self.tools: dict[Tool, qt.QPushButton] = {}
        self._guarded: qt.QWidget | None = None
        body = qt.QWidget()
        layout = qt.QVBoxLayout(body)
        layout.setContentsMargins(4, 4, 4, 4)
        self._spines, self._days = self._spine_section(), self._day_section()
        self._skin = section("Skin", self._tool_row(SKIN_TOOLS))
        self._trace = section("Trace", self._tool_row(TRACE_TOOLS))
        self.hint, self.message = label(), label()
        self.message.setStyleSheet(f"color: {WARNING}")
        self.record = Record(self.controller, self.save)
        parts = self._sample_section(), self._spines, self._days, self._skin, self._trace, self.hint, self.message
        for part in parts:
            layout.addWidget(part)
        layout.addWidget(self.record.box, 1)
        layout.addStretch()
        self.setWidget(body)
        self.setWidgetResizable(True)
        self.setMinimumWidth(330)
        self.setSizePolicy(qt.QSizePolicy.Policy.Preferred, qt.QSizePolicy.Policy.Expanding)
        self._bind_keys()
        self.refresh()

    def _action(self, text: str, action: Callable[[], object], key: str = "") -> qt.QPushButton:
        return button(text, partial(self.controller.attempt, action), key)

    def _sample_section(self) -> qt.QWidget:
        self.blind, self.projected = qt.QCheckBox("Blind"), qt.QCheckBox("All planes at once (P)")
        self.blind.setToolTip("Open the next folder with its names hidden and its samples shuffled")
        self.projected.setChecked(True)
        self.projected.toggled.connect(lambda on: self.controller.attempt(self.controller.project, on))
        self.samples, self.counts, self.legend = qt.QComboBox(), label(), label()
        self.samples.setSizePolicy(qt.QSizePolicy.Policy.Ignored, qt.QSizePolicy.Policy.Fixed)
        self.samples.activated.connect(self.go_to)
        self.counts.setStyleSheet("font-weight: bold")
        self.legend.setTextFormat(Qt.TextFormat.RichText)
        self.previous, self.next = button("◀", partial(self.step, -1), "["), button("▶", partial(self.step, 1), "]")
        steps = row(self.previous, self.samples, self.next)
        steps.setStretch(1, 1)
        opening = row(button("Open a folder…", self._browse), self.blind)
        return section("Sample", opening, steps, self.counts, self.legend, self.projected)

    def _tool_row(self, tools: Sequence[Tool]) -> qt.QGridLayout:
        grid, columns = qt.QGridLayout(), 4 if max(len(tool.name) for tool in tools) < 7 else 2
        for place, tool in enumerate(tools):
            self.tools[tool] = button(tool.name, partial(self.toggle, tool), tool.key)
            self.tools[tool].setCheckable(True)
            grid.addWidget(self.tools[tool], *divmod(place, columns))
        return grid

    def _spine_section(self) -> qt.QWidget:
        control = self.controller
        self.conciseness, self._bits = qt.QSlider(Qt.Orientation.Horizontal), label(wrap=False)
        self.conciseness.setToolTip("Bits per spine: more gives fewer spines. Your own verdicts stand.")
        self.conciseness.valueChanged.connect(lambda v: control.attempt(control.do, SetConciseness(v / STEPS_PER_BIT)))
        self.doubtful = self._action("Least certain", control.next_doubtful, "N")
        self.keep = self._action("Spine", partial(control.judge, True), "K")
        self.reject = self._action("No spine", partial(control.judge, False), "R")
        slider = row(label("Conciseness", wrap=False), self.conciseness, self._bits)
        return section("Spines", self._tool_row(SPINE_TOOLS), slider, row(self.doubtful, self.keep, self.reject))

    def _day_section(self) -> qt.QWidget:
        self.turnover, self.links = label(), qt.QCheckBox("Show links in place of classes")
        self.links.setChecked(True)
        self.links.toggled.connect(self._show_links)
        return section("The day before, then this day", self.turnover, self._tool_row(LINK_TOOLS), self.links)

    def _bind_keys(self) -> None:
        buttons = {"N": self.doubtful, "K": self.keep, "R": self.reject, "S": self.record.save, "[": self.previous}
        buttons |= {"]": self.next, "Control-Z": self.record.undo, "Control-Shift-Z": self.record.redo}
        self._keys: dict[str, Callable[[], object]] = {key: partial(_press, each) for key, each in buttons.items()}
        for key in {tool.key for tool in self.tools}:
            self._keys[key] = partial(_press, *(each for tool, each in self.tools.items() if tool.key == key))
        self._keys |= {
            "P": partial(_press, self.projected),
            "Enter": partial(self.controller.attempt, self.controller.finish),
            "Escape": self.controller.cancel,
        }
        for key, action in self._keys.items():
            self.viewer.bind_key(key, lambda _, action=action: action(), overwrite=True)

    def start(self, review: Review) -> None:
        """Begin a review at its first sample."""
        if not self.may_leave():
            return
        if review.blind:
            self.viewer.layers.clear()  # an image that was open before shows its file's name
        self.samples.clear()
        self.samples.addItems([entry.label for entry in review.entries])
        self.blind.setChecked(review.blind)
        self._open(review, 0)

    def go_to(self, index: int) -> None:
        review = self.controller.review
        if review and 0 <= index < len(review.entries) and self.may_leave():
            self._open(review, index)
        self.refresh()

    def step(self, by: int) -> None:
        if self.controller.review:
            self.go_to(self.controller.review.index + by)

    def _open(self, review: Review, index: int) -> None:
        with _busy():
            self.controller.open(review, index)
        if (tool := self.controller.tool) and not self.tools[tool].isVisibleTo(self):
            self.controller.choose(None)

    def _browse(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self, "A result folder, a folder of them, or a study"):
            reviews: list[Review] = []
            if self.controller.attempt(lambda: reviews.append(Review(folder, blind=self.blind.isChecked()))):
                self.start(reviews[0])

    def toggle(self, tool: Tool) -> None:
        self.controller.choose(None if self.controller.tool is tool else tool)

    def _show_links(self, shown: bool) -> None:
        self.controller.show_links = shown
        self.controller.attempt(self.controller.redraw)

    def save(self) -> bool:
        with _busy():
            return self.controller.attempt(self.controller.save)

    def may_leave(self, *, can_stay: bool = True) -> bool:
        """Ask what is to become of unsaved edits. False if the person would rather stay, or saving fails."""
        fault = ""
        while (review := self.controller.review) and review.unsaved:
            answers = _Answer.Save | _Answer.Discard | (_Answer.Cancel if can_stay else _Answer.NoButton)
            answer = qt.QMessageBox.question(self, "nervure", f"Save your corrections? {fault}", answers, _Answer.Save)
            if answer == _Answer.Discard:
                return True
            saved = answer == _Answer.Save and self.save()
            if can_stay:
                return saved
            fault = html.escape(self.controller.message)
        return True

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show and self._guarded is None:
            self._guarded = _outermost(self)
            self._guarded.installEventFilter(self)
        # napari takes a panel out of its dock before it destroys it, and that cannot be refused.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None and self._guarded:
            self.may_leave(can_stay=False)
            self._release()
        return bool(super().event(event))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and watched is self._guarded and not self.may_leave():
            event.ignore()
            return True
        return bool(super().eventFilter(watched, event))

    def _release(self) -> None:
        assert self._guarded
        self._guarded.removeEventFilter(self)
        self._guarded = None
        self.controller.close()
        for key in self._keys:
            self.viewer.bind_key(key, None, overwrite=True)

    def refresh(self) -> None:
        """Bring every control in line with the controller."""
        control, review, revision = self.controller, self.controller.review, self.controller.current
        result = revision.result if revision else None
        shown = {
            self._spines: isinstance(result, Spines),
            self._days: review and review.before,
            self._skin: isinstance(result, Innervation),
            self._trace: revision,
            self.projected: revision and self.viewer.dims.ndim > 2,
            self.message: control.message,
            self.hint: revision,
        }
        for widget, is_shown in shown.items():
            widget.setVisible(bool(is_shown))
        enabled = {
            self.previous: review and review.index > 0,
            self.next: review and review.index + 1 < len(review.entries),
            self.keep: control.doubtful is not None,
            self.reject: control.doubtful is not None,
        }
        for widget, is_enabled in enabled.items():
            widget.setEnabled(bool(is_enabled))
        for tool, each in self.tools.items():
            each.setChecked(tool is control.tool)
        self.hint.setText(control.tool.hint if control.tool else "Choose a tool, then click. Dragging moves the view.")
        self.message.setText(control.message)
        self.legend.setText(legend(control.drawing))
        self.turnover.setText(control.days.headline if control.days else "Linking…" * control.is_tracking)
        self.counts.setText("")
        if review:
            self.samples.setCurrentIndex(review.index)
            self.viewer.title = f"{review.entry.label}{' •' * review.unsaved} – nervure"
        if revision:
            self.counts.setText(counts(revision.result) + " – EXCLUDED" * (revision.corrections.exclusion is not None))
        if isinstance(result, Spines):
            self._show_conciseness(result.conciseness)
        self.record.refresh()

    def _show_conciseness(self, bits: float) -> None:
        steps = round(bits * STEPS_PER_BIT)
        with QSignalBlocker(self.conciseness):
            self.conciseness.setRange(min(steps, 0), max(steps, MOST_BITS * STEPS_PER_BIT))
            self.conciseness.setValue(steps)
        self._bits.setText(f"{bits:4.1f} bits")


def _press(*buttons: qt.QAbstractButton) -> None:
    for each in buttons:
        if each.isVisible():
            each.click()


def _outermost(widget: qt.QWidget) -> qt.QWidget:
    """The main window, also from a floating dock."""
    return _outermost(parent) if (parent := widget.parentWidget()) else widget


@contextmanager
def _busy() -> Iterator[None]:
    qt.QApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
    try:
        yield
    finally:
        qt.QApplication.restoreOverrideCursor()
