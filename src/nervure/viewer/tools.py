"""The tools of the review panel. Each turns clicks into an edit."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nervure.core.arrays import Floats
from nervure.edits import types
from nervure.edits.editor import forest_of
from nervure.edits.forests import branch_from, touches
from nervure.edits.paths import brightest_path
from nervure.edits.types import SPINE_CLASSES, Edit, Unfit
from nervure.skin.innervation import Innervation
from nervure.spines.result import Spines
from nervure.viewer.sight import Sight
from nervure.workflows.review import Revision


@dataclass(frozen=True, eq=False)
class Click:
    """What one click meant: a place in a sample, and the candidate, crossing or node there if the tool takes one."""

    revision: Revision
    at: Floats
    row: int = -1


Aim = Callable[[Revision, Sight], Click]


@dataclass(frozen=True)
class Tool:
    """`aims` reads each click in turn, and `make` gives the edit. An `open_ended` tool takes any number.

    One that `repeats` may be clicked twice in about one place. Others would then edit a neighbour.
    """

    name: str
    key: str
    hint: str
    aims: tuple[Aim, ...]
    make: Callable[[Sequence[Click]], Edit]
    open_ended: bool = False
    repeats: bool = False


def _place(revision: Revision, sight: Sight) -> Click:
    return Click(revision, sight.point(revision.sample.fibres))


def _corner(revision: Revision, sight: Sight) -> Click:
    if not sight.is_from_above:
        raise Unfit("draw this in the 2D view of x and y")
    return Click(revision, sight.origin[:2])


def _spine(revision: Revision, sight: Sight) -> Click:
    spines = revision.result
    assert isinstance(spines, Spines)
    if (hit := sight.pick(spines.shapes.heads)) is None:
        raise Unfit("no spine is marked there")
    return Click(revision, spines.shapes.heads[hit], int(np.flatnonzero(spines.selected)[hit]))


def _fibre(revision: Revision, sight: Sight) -> Click:
    if (hit := sight.pick_on(forest_of(revision.result))) is None:
        raise Unfit("no traced fibre lies there")
    return Click(revision, hit[1], hit[0])


def _fibre_or_place(revision: Revision, sight: Sight) -> Click:
    hit = sight.pick_on(forest_of(revision.result))
    return _place(revision, sight) if hit is None else Click(revision, hit[1], hit[0])


def _crossing(revision: Revision, sight: Sight) -> Click:
    nerves = revision.result
    assert isinstance(nerves, Innervation)
    if (hit := sight.pick(nerves.bases)) is None:
        raise Unfit("no crossing is marked there")
    return Click(revision, nerves.bases[hit], hit)


def _on_junction(revision: Revision, sight: Sight) -> Click:
    """In a projection the brightest depth is seldom the junction's, so the edit is left to find it."""
    return _corner(revision, sight) if sight.is_from_above and np.isinf(sight.depth) else _place(revision, sight)


def _in_one_sample(clicks: Sequence[Click]) -> Revision:
    if any(click.revision is not clicks[0].revision for click in clicks):
        raise Unfit("click twice in the same day")
    return clicks[0].revision


def _move(clicks: Sequence[Click]) -> Edit:
    _in_one_sample(clicks)
    return types.MoveSpine(clicks[0].at, clicks[1].at)


def _reclassify(clicks: Sequence[Click]) -> Edit:
    spines = clicks[0].revision.result
    assert isinstance(spines, Spines)
    after = dict(zip(SPINE_CLASSES, [*SPINE_CLASSES[1:], SPINE_CLASSES[0]], strict=True))
    return types.ReclassifySpine(clicks[0].at, after.get(spines.candidates.classes[clicks[0].row], SPINE_CLASSES[0]))


def _delete_branch(clicks: Sequence[Click]) -> Edit:
    forest = forest_of(clicks[0].revision.result)
    return types.DeleteBranch(clicks[0].at, float(forest.steps[branch_from(forest, clicks[0].row)].sum()))


def _join(clicks: Sequence[Click]) -> Edit:
    revision, ends = _in_one_sample(clicks), np.array([click.at for click in clicks])
    image, forest = revision.sample.fibres, forest_of(revision.result)
    path = ends if image is None else brightest_path(image, *ends)
    return (types.Join if all(touches(forest, end, revision.editor.reach) for end in ends) else types.DrawFibre)(path)


def link(earlier: Click, later: Click, *, same: bool = True) -> Edit:
    """A link between days, which the later day keeps."""
    if earlier.revision is later.revision:
        raise Unfit("click one spine in each day")
    other = Path(os.path.relpath(earlier.revision.folder, later.revision.folder)).as_posix()
    return (types.LinkSpines if same else types.UnlinkSpines)(later.at, other, earlier.at)


def _at(edit: Callable[[Floats], Edit]) -> Callable[[Sequence[Click]], Edit]:
    return lambda clicks: edit(clicks[0].at)


def _through(edit: Callable[[Floats], Edit]) -> Callable[[Sequence[Click]], Edit]:
    return lambda clicks: edit(np.array([click.at for click in clicks]))


_FINISH = "Enter or a right click finishes."
SPINE_TOOLS = (
    Tool("Add", "A", "Click the head of a missed spine.", (_place,), _at(types.AddSpine)),
    Tool("Delete", "D", "Click a false spine.", (_spine,), _at(types.DeleteSpine)),
    Tool("Move", "M", "Click a spine, then where its head is.", (_spine, _place), _move, repeats=True),
    Tool(
        "Class", "F", f"Click a spine to step through {', '.join(SPINE_CLASSES)}.", (_spine,), _reclassify, repeats=True
    ),
)
# The panel sorts these clicks by day.
LINK_TOOLS = (
    Tool("Link", "L", "Click the same spine in both days.", (_spine, _spine), lambda clicks: link(*clicks)),
    Tool("Unlink", "U", "Click a spine that is wrongly linked.", (_spine,), lambda clicks: link(*clicks, same=False)),
)
TRACE_TOOLS = (
    Tool("Delete branch", "B", "Click a branch. All that grows from it goes too.", (_fibre,), _delete_branch),
    Tool("Cut", "T", "Click where a fibre is to be parted.", (_fibre,), _at(types.Cut)),
    Tool(
        "Join",
        "J",
        "Click two points, on or off the trace. The brightest path joins them.",
        (_fibre_or_place,) * 2,
        _join,
    ),
    Tool("Set root", "G", "Click where the tree starts.", (_fibre,), _at(types.SetRoot)),
)
SKIN_TOOLS = (
    Tool("Add crossing", "A", "Click where a fibre crosses the junction.", (_on_junction,), _at(types.AddCrossing)),
    Tool("Remove crossing", "D", "Click a false crossing.", (_crossing,), _at(types.RemoveCrossing)),
    Tool(
        "Redraw junction",
        "W",
        f"Click along the whole junction. {_FINISH}",
        (_corner,),
        _through(types.RedrawJunction),
        True,
    ),
    Tool(
        "Exclude region",
        "E",
        f"Click around a fold or follicle. {_FINISH}",
        (_corner,),
        _through(types.ExcludeRegion),
        True,
    ),
)
