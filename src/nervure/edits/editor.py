"""Edits applied in turn to an automatic result, with undo."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from nervure.core.errors import InputError
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.edits import forests, skin, spines, types
from nervure.edits.types import Edit, Unfit
from nervure.skin.innervation import Innervation
from nervure.spines.dendrites import Dendrites
from nervure.spines.measuring import Gauge
from nervure.spines.result import Spines

type Result = Forest | Spines | Innervation


@dataclass(frozen=True, eq=False)
class Corrected:
    """A result after some edits. `unfit` gives the reason for each, by its index, that found nothing to work on."""

    result: Result
    edits: tuple[Edit, ...] = ()
    unfit: Mapping[int, str] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """The counts for summary.json. Edits are numbered from 1."""
        applied = [edit.kind() for index, edit in enumerate(self.edits) if index not in self.unfit]
        unfit = [
            {"number": index + 1, "edit": self.edits[index].kind(), "at": self.edits[index].place, "reason": reason}
            for index, reason in sorted(self.unfit.items())
        ]
        return {"made": len(self.edits), "applied": len(applied), "kinds": dict(Counter(applied)), "unfit": unfit}


def apply_edits(
    result: Result, edits: Iterable[Edit], image: Image | None = None, *, second: Image | None = None
) -> Corrected:
    """Apply edits in turn to a trace, to spines or to a skin result. Those that do not fit are passed over and listed.

    New spines are measured in `image`, and in a `second` channel.
    """
    return Editor(result, image, second=second).replay(edits).current


class Editor:
    """A result under correction. Results are immutable, so undoing is a step back in a list of them."""

    def __init__(self, automatic: Result, image: Image | None = None, *, second: Image | None = None) -> None:
        self.image, self._second = image, second
        self._history, self._undone = [Corrected(automatic)], list[Corrected]()
        # In coarse pixels, two traces of one fibre lie farther apart.
        self.reach = max(forests.REACH, 2 * image.voxel_size[0]) if image else forests.REACH

    @property
    def current(self) -> Corrected:
        return self._history[-1]

    @property
    def steps(self) -> int:
        """How often `undo` can be called."""
        return len(self._history) - 1

    @property
    def can_undo(self) -> bool:
        return self.steps > 0

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def do(self, edit: Edit) -> None:
        """Make an edit, or raise `Unfit` and change nothing. Moves of the conciseness in a row count as one."""
        last = self.current.edits[-1:]
        again = isinstance(edit, types.SetConciseness) and last and isinstance(last[0], types.SetConciseness)
        start = replace(self.current, edits=self.current.edits[:-1]) if again else self.current
        done = self._after(start, edit)
        merged = again and self._history[-2].edits == start.edits
        self._history[len(self._history) - bool(merged) :] = [done]
        self._undone.clear()

    def replay(self, edits: Iterable[Edit]) -> Self:
        """Make stored edits. One that does not fit is kept, since it may fit another analysis."""
        for edit in edits:
            self._history.append(self._tried(self.current, edit))
        return self

    def forget(self, index: int) -> None:
        """Take one edit out, and apply the later ones again. This too can be undone."""
        edits = self.current.edits
        state = next(s for s in reversed(self._history) if len(s.edits) <= index and s.edits == edits[: len(s.edits)])
        for edit in edits[len(state.edits) : index] + edits[index + 1 :]:
            state = self._tried(state, edit)
        self._history.append(state)
        self._undone.clear()

    def undo(self) -> None:
        if self.can_undo:
            self._undone.append(self._history.pop())

    def redo(self) -> None:
        if self.can_redo:
            self._history.append(self._undone.pop())

    def prepare(self) -> None:
        """Estimate now what measuring needs of the whole image, so that the first edit need not wait for it."""
        if isinstance(result := self.current.result, Spines) and self.image and result.backbone.length:
            self._gauge(result.backbone)

    def _tried(self, state: Corrected, edit: Edit) -> Corrected:
        try:
            return self._after(state, edit)
        except Unfit as error:
            return Corrected(state.result, (*state.edits, edit), {**state.unfit, len(state.edits): str(error)})

    def _after(self, state: Corrected, edit: Edit) -> Corrected:
        result, unfit = self._apply(state.result, edit), dict(state.unfit)
        if isinstance(edit, types.RedrawJunction) and isinstance(result, Innervation):
            for index, old in enumerate(state.edits):
                if isinstance(old, types.AddCrossing | types.RemoveCrossing) and not skin.is_at_junction(
                    result, old.at[:2]
                ):
                    unfit.setdefault(index, "the junction was then drawn elsewhere")
        return Corrected(result, (*state.edits, edit), unfit)

    def _apply(self, result: Result, edit: Edit) -> Result:
        if self.image and self.image.ndim == 2:
            edit = edit.scaled([1, 1])
        match result:
            case _ if isinstance(edit, types.ExcludeSample):
                return result
            case Forest():
                return self._on_forest(result, edit)
            case Spines():
                return self._on_spines(result, edit)
            case Innervation():
                return self._on_skin(result, edit)

    def _on_forest(self, forest: Forest, edit: Edit) -> Forest:
        match edit:
            case types.DeleteBranch(at, length):
                return forests.delete_branch(forest, at, length_um=length, reach=self.reach)
            case types.Cut(at):
                return forests.cut(forest, at, reach=self.reach)
            case types.Join(path):
                return forests.join(forest, path, reach=self.reach)
            case types.DrawFibre(path):
                return forests.draw_fibre(forest, path, reach=self.reach)
            case types.SetRoot(at):
                return forests.set_root(forest, at, reach=self.reach)
        raise Unfit(f"it belongs to a result of `{'skin' if isinstance(edit, types.SKIN_EDITS) else 'spines'}`")

    def _on_spines(self, found: Spines, edit: Edit) -> Spines:
        match edit:
            case types.AddSpine(at):
                return spines.add_spine(found, at, self._gauge(found.backbone))
            case types.DeleteSpine(at):
                return spines.delete_spine(found, at)
            case types.MoveSpine(at, to):
                return spines.move_spine(found, at, to, self._gauge(found.backbone))
            case types.ReclassifySpine(at, shape):
                return spines.reclassify_spine(found, at, shape)
            case types.SetConciseness(bits):
                return found.at(bits)
            case types.LinkSpines(at):
                spines.find_spine(found, at)  # tracking does the rest
                return found
        return spines.with_backbone(found, self._on_forest(found.backbone, edit))

    def _on_skin(self, nerves: Innervation, edit: Edit) -> Innervation:
        match edit:
            case types.RedrawJunction(line):
                return skin.redraw_junction(nerves, line)
            case types.AddCrossing(at):
                return skin.add_crossing(nerves, at)
            case types.RemoveCrossing(at):
                return skin.remove_crossing(nerves, at)
            case types.ExcludeRegion(outline):
                return skin.exclude_region(nerves, outline)
        return skin.with_fibres(nerves, self._on_forest(nerves.fibres.forest, edit))

    def _gauge(self, backbone: Forest) -> Gauge:
        if self.image is None:
            raise InputError("a new spine is measured in the image; pass the image too")
        if not backbone.length:
            raise Unfit("no dendrite is traced; draw it first")
        gauge = self._automatic_gauge or Gauge.of(self.image, backbone, second=self._second)
        return replace(gauge, dendrites=Dendrites.of(backbone))

    @cached_property
    def _automatic_gauge(self) -> Gauge | None:
        """New spines are measured with the blur that the analysis estimated, whatever is done to the backbone."""
        backbone = forest_of(self._history[0].result)
        return Gauge.of(self.image, backbone, second=self._second) if self.image and backbone.length else None


def forest_of(result: Result) -> Forest:
    """The trace that edits of branches work on."""
    if isinstance(result, Innervation):
        return result.fibres.forest
    return result.backbone if isinstance(result, Spines) else result
