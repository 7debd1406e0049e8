"""What the review panel's buttons and the mouse do. It holds no widget."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import napari
from superqt.utils import create_worker

from nervure.core.arrays import Floats
from nervure.core.errors import InputError
from nervure.edits.editor import Result
from nervure.edits.spines import least_certain
from nervure.edits.types import AddCrossing, AddSpine, DeleteSpine, Edit, Unfit
from nervure.report.layers import Layer, Marks
from nervure.skin.innervation import Innervation
from nervure.spines.result import Spines
from nervure.viewer.days import Days
from nervure.viewer.layers import drawing_of
from nervure.viewer.stage import Stage
from nervure.viewer.tools import LINK_TOOLS, Click, Tool
from nervure.workflows.review import Review, Revision, Tracker


class Controller:
    """Calls `changed` after anything that the panel shows may have changed.

    Attributes
    ----------
    days : Days or None
        The links between the days shown; None until tracking has caught up with the last edit.
    doubtful : (x, y, z) or None
        The head of the candidate in question.
    """

    def __init__(self, viewer: napari.Viewer, changed: Callable[[], None]) -> None:
        self.stage, self._changed = Stage(viewer), changed
        self.review: Review | None = None
        self.tool: Tool | None = None
        self.days: Days | None = None
        self.doubtful: Floats | None = None
        self.drawing: list[Layer] = []
        self.message, self.show_links, self.is_tracking = "", True, False
        self._clicks: list[Click] = []
        self._passed: set[tuple[float, ...]] = set()
        self._done: list[Revision] = []
        self._undone: list[Revision] = []
        self._latest: Tracker | None = None
        self._zooms, viewer.mouse_double_click_callbacks[:] = [*viewer.mouse_double_click_callbacks], [self._on_double]
        viewer.mouse_drag_callbacks.append(self._on_mouse)
        viewer.dims.events.ndisplay.connect(self.redraw)

    @property
    def current(self) -> Revision | None:
        return self.review.current if self.review else None

    def open(self, review: Review, index: int) -> None:
        self.stage.clear()
        self.review, self.days, self.doubtful, self.message, self._latest = review, None, None, "", None
        self._clicks, self._passed, self._done, self._undone, self.drawing = [], set(), [], [], []
        self.attempt(review.open, index)
        if review.revisions:
            self.stage.open(self._drawings())
            self._follow()
        self._changed()

    def attempt(self, action: Callable[..., object], *arguments: Any) -> bool:
        """Run an action. A fault that the person can put right becomes the panel's message."""
        self.message, done = "", True
        try:
            action(*arguments)
        except (InputError, OSError) as error:
            self.message, done = f"Not done: {error}.", False
        self._changed()
        return done

    def choose(self, tool: Tool | None) -> None:
        self.tool = tool
        self.cancel()

    def cancel(self) -> None:
        """Drop the clicks of an unfinished edit."""
        self._clicks, self.doubtful, self.message = [], None, ""
        self._point_out()
        self._changed()

    def _on_mouse(self, _: object, event: Any) -> Iterator[None]:
        """A click goes to the tool. A drag still moves the view."""
        start, button, place = event.pos.copy(), event.button, (event.position, event.view_direction, event.viewbox)
        yield
        while event.type == "mouse_move":
            yield
        if self.tool and self.current and abs(event.pos - start).max() <= 4:
            self.attempt(*((self.click, *place) if button == 1 else (self.finish,)))

    def _on_double(self, viewer: napari.Viewer, event: Any) -> None:
        """Qt reports a quick second click as this, in place of a press. With no tool it zooms, as usual in napari."""
        if not (self.tool and self.current):
            for zoom in self._zooms:
                zoom(viewer, event)
        elif event.button == 1 and self.tool.repeats:
            self.attempt(self.click, event.position, event.view_direction, event.viewbox)

    def click(
        self,
        position: Sequence[float],
        direction: Sequence[float] | None = None,
        viewbox: tuple[int, int] | None = None,
    ) -> None:
        """Use the tool at a position in napari's world."""
        assert self.tool
        aim = self.tool.aims[min(len(self._clicks), len(self.tool.aims) - 1)]
        self._clicks.append(aim(*self.stage.sight(position, direction, viewbox)))
        if len(self._clicks) == len(self.tool.aims) and not self.tool.open_ended:
            self._complete()
        else:
            self._point_out()

    def finish(self) -> None:
        if self.tool and self.tool.open_ended and self._clicks:
            self._complete()

    def _complete(self) -> None:
        assert self.tool and self.review
        clicks, self._clicks = self._clicks, []
        self._point_out()
        if self.tool in LINK_TOOLS:
            sides = self.review.revisions
            clicks = sorted(
                clicks if clicks[1:] else [*clicks, self._partner(clicks[0])], key=lambda c: sides.index(c.revision)
            )
        edit, revision = self.tool.make(clicks), clicks[-1].revision
        before = _count(revision.result)
        self.do(edit, revision)
        if isinstance(edit, AddSpine | AddCrossing) and _count(revision.result) == before:
            self.message = "That one was counted already. It is now confirmed."

    def _partner(self, click: Click) -> Click:
        assert self.review
        if self.days is None:
            raise Unfit("the links are still being worked out")
        side = self.review.revisions.index(click.revision)
        other, row = self.review.revisions[1 - side], self.days.partner(side, click.row)
        assert isinstance(other.result, Spines)
        if row is None:
            raise Unfit("this spine has no link")
        if not other.result.selected[row]:
            raise Unfit("its partner is a faint candidate; add that as a spine first")
        return Click(other, other.result.candidates.heads[row], row)

    def do(self, edit: Edit, revision: Revision | None = None) -> None:
        revision = revision or self.current
        assert revision
        steps = revision.editor.steps
        revision.editor.do(edit)
        self._record(revision, steps)

    def forget(self, index: int) -> None:
        """Take one edit out of the current sample's list."""
        assert self.current
        steps = self.current.editor.steps
        self.current.editor.forget(index)
        self._record(self.current, steps)

    def include(self) -> None:
        assert self.current
        steps = self.current.editor.steps
        self.current.include()
        self._record(self.current, steps)

    def _record(self, revision: Revision, steps: int) -> None:
        self._done += [revision] * (revision.editor.steps - steps)
        self._undone.clear()
        self._edited()

    def undo(self) -> None:
        """Take back the last click of an unfinished edit, or the last edit on either day, or a stored one."""
        if self._clicks:
            self._clicks.pop()
            self._point_out()
        elif (revision := self._done.pop() if self._done else self.current) and revision.editor.can_undo:
            revision.editor.undo()
            self._undone.append(revision)
            self._edited()

    def redo(self) -> None:
        if self._undone:
            self._done.append(self._undone.pop())
            self._done[-1].editor.redo()
            self._edited()

    @property
    def can_undo(self) -> bool:
        return bool(self._clicks or self._done or (self.current and self.current.editor.can_undo))

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def next_doubtful(self) -> None:
        """Show the closest call that was not shown yet."""
        if self.current is None or not isinstance(spines := self.current.result, Spines):
            return
        heads = spines.candidates.heads
        row = next((row for row in least_certain(spines) if tuple(heads[row]) not in self._passed), None)
        self.doubtful, self._clicks = None if row is None else heads[row], []
        if row is None:
            self.message, self._passed = "No candidate is left to look at.", set()
        else:
            self._passed.add(tuple(heads[row]))
            self.stage.look_at(self.current, heads[row])
            verdict = "Counted" if spines.selected[row] else "Not counted"
            self.message = f"{verdict}, by {abs(spines.bits_saved[row]):.1f} bits. Is it a spine?"
        self._point_out()

    def judge(self, is_spine: bool) -> None:
        if self.doubtful is not None:
            self.do((AddSpine if is_spine else DeleteSpine)(self.doubtful))
            self.next_doubtful()

    def _point_out(self) -> None:
        places = [(click.revision, click.at) for click in self._clicks]
        if self.doubtful is not None:
            places += [(revision, self.doubtful - pane.shift) for revision, pane in self.stage.panes.items()]
        self.stage.point_out(places, joined=bool(self._clicks and self.tool and self.tool.open_ended))

    def _edited(self) -> None:
        self.days = None
        self.redraw()
        self._follow()

    def redraw(self) -> None:
        self.stage.draw(self._drawings())

    def project(self, projected: bool) -> None:
        self.stage.project(projected)
        if self.current and self.doubtful is not None:
            self.stage.look_at(self.current, self.doubtful)
        self.redraw()

    def _drawings(self) -> dict[Revision, list[Layer]]:
        drawings = {}
        every_plane = not self.stage.projected or self.stage.viewer.dims.ndisplay == 3
        for side, revision in enumerate(self.review.revisions if self.review else []):
            drawing = drawing_of(revision.result, revision.sample.stored.field, every_plane=every_plane)
            if self.days and self.show_links:
                drawing = [each for each in drawing if not isinstance(each, Marks)] + self.days.marks(side)
            drawings[revision] = drawing
        self.drawing = [each for drawing in drawings.values() for each in drawing]
        return drawings

    def _follow(self) -> None:
        if self.review and self.review.before:
            self._latest = self.review.tracker()
            self._track()

    def _track(self) -> None:
        """Tracking a whole series takes longer than an edit may, so it follows on another thread, one run at a time."""
        if self.is_tracking or (tracker := self._latest) is None:
            return
        self.is_tracking = True

        def arrived(outcome: Any) -> None:
            self.is_tracking = False
            if tracker is not self._latest:
                return self._track()
            assert self.review
            if isinstance(outcome, Exception):
                cause = "" if self.review.blind else f": {outcome}"
                self.message = f"The days cannot be linked{cause}."
            else:
                self.days = Days(outcome, tracker.days.index(self.review.entry.folder))
                if not (pane := self.stage.panes[self.review.revisions[0]]).shift.any():
                    pane.move_to(self.days.shift)
                self.redraw()
            return self._changed()

        create_worker(tracker.run, _connect={"returned": arrived, "errored": arrived}, _ignore_errors=True)

    def save(self) -> None:
        assert self.review
        editors = [revision.editor for revision in self.review.revisions]
        try:
            self.review.save()
        finally:
            if editors != [revision.editor for revision in self.review.revisions]:  # another window saved edits too
                self._done, self._undone = [], []
                self._edited()
        self.message = "Saved. Run study, track or the statistics again for them to follow."

    def close(self) -> None:
        """Give the mouse back to napari."""
        self._latest, self.tool, viewer = None, None, self.stage.viewer
        viewer.mouse_double_click_callbacks.remove(self._on_double)
        viewer.mouse_double_click_callbacks.extend(self._zooms)
        viewer.mouse_drag_callbacks.remove(self._on_mouse)
        viewer.dims.events.ndisplay.disconnect(self.redraw)


def _count(result: Result) -> int:
    return len(result.bases if isinstance(result, Innervation) else result)
