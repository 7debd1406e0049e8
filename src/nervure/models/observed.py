"""The trees of a point table, as far as their windows show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nervure.core.arrays import Array, Bools, Floats, Ints
from nervure.core.errors import InputError, about, listing
from nervure.core.pattern import PointPattern
from nervure.core.study import Sample, Study
from nervure.core.windows import Window
from nervure.models.trees import away_directions

# A cut further than this (µm) from the window's outline left through the top or the bottom of the stack.
CUT_MARGIN = 5.0
# A base is "deep" when its distance from the outline exceeds this quantile of the trunk lengths.
DEEP_QUANTILE = 0.9


@dataclass(frozen=True, eq=False)
class ObservedTrees:
    """One row per tree, in the plane. A base or a first branching point that the table lacks is NaN.

    Attributes
    ----------
    samples : (n,) array
        Each tree's index in `windows`.
    names : (n,) array
        Its value in the column tree.
    ends, owners : (m, 2) and (m,) arrays
        The ends, and the tree of each.
    cuts, axial_cuts : (n,) arrays
        The number of fibres that leave the image, and of those among them that do so inside the outline.
    """

    windows: tuple[Window, ...]
    samples: Ints
    names: Array
    bases: Floats
    forks: Floats
    ends: Floats
    owners: Ints
    cuts: Ints
    axial_cuts: Ints

    @classmethod
    def of(cls, study: Study) -> ObservedTrees:
        parts, owners, total = [], [], 0
        for sample, (key, pattern) in enumerate(study.patterns.items()):
            require_columns(pattern, "kind", "tree")
            with about(f"sample {key.name}"):
                names, bases, forks, ends, own, cuts, axial = _trees_of(pattern)
            parts.append((np.full(len(bases), sample), names, bases, forks, ends, cuts, axial))
            owners.append(own + total)
            total += len(bases)
        samples, names, bases, forks, ends, cuts, axial = map(np.concatenate, zip(*parts, strict=True))
        windows = tuple(pattern.window.project() for pattern in study.patterns.values())
        return cls(windows, samples, names, bases, forks, ends, np.concatenate(owners), cuts, axial)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def has_base(self) -> Bools:
        return ~np.isnan(self.bases[:, 0])

    @cached_property
    def has_fork(self) -> Bools:
        return ~np.isnan(self.forks[:, 0])

    @cached_property
    def sizes(self) -> Ints:
        """The number of visible ends."""
        return self.per_tree(np.ones(len(self.owners))).astype(int)

    @cached_property
    def margins(self) -> Floats:
        """Each base's distance from its window's outline; −1 where there is no base."""
        margins = np.full(len(self), -1.0)
        for window, rows in zip(self.windows, rows_by_sample(self.samples, len(self.windows)), strict=True):
            based = rows[self.has_base[rows]]
            margins[based] = window.border_distance(self.bases[based])
        return margins

    @cached_property
    def _nearest(self) -> tuple[Floats, Floats]:
        angles, distances = np.zeros(len(self)), np.full(len(self), np.inf)
        based = self.has_base
        angles[based], distances[based] = away_directions(self.bases[based], self.samples[based])
        return np.nan_to_num(angles), distances

    @property
    def away(self) -> Floats:
        """The angle from the nearest visible base. It is the true one where `away_known`."""
        return self._nearest[0]

    @property
    def away_known(self) -> Bools:
        """The trees whose nearest visible base is closer than the outline, so that none closer can be hidden."""
        return self._nearest[1] <= self.margins

    @cached_property
    def deep(self) -> Bools:
        """The trees whose base lies so far inside that their trunk hardly ever leaves the window."""
        trunks = polar(self.forks - self.bases)[0][self.has_base & self.has_fork]
        return self.margins > (np.quantile(trunks, DEEP_QUANTILE) if len(trunks) else 0.0)

    @cached_property
    def singles_lack_forks(self) -> bool:
        """Whether trees with one end come without a branching point, as traced ones do and simulated ones do not."""
        single = self.deep & (self.sizes + self.cuts == 1)
        without, having = (single & ~self.has_fork).sum(), (single & self.has_fork).sum()
        return bool(without > having or (without == having and self.cuts.any()))

    def centres(self, kind: str) -> Floats:
        """Each tree's base, or its first branching point; a traced tree that never branches is centred on its end."""
        self.require(bases=kind == "base", forks=kind != "base")
        if kind == "base":
            return self.bases
        centres = self.forks.copy()
        if self.singles_lack_forks:
            lone = (self.has_base & ~self.has_fork & (self.sizes == 1))[self.owners]
            centres[self.owners[lone]] = self.ends[lone]
        return centres

    def per_tree(self, values: Floats) -> Floats:
        """Sum a value per end over each tree."""
        return np.bincount(self.owners, values, len(self)).astype(float)

    def require(self, *, bases: bool = False, forks: bool = False) -> None:
        if bases and not self.has_base.any():
            raise InputError("this model needs base points, and no row has 'base' in the column kind")
        if forks and not self.has_fork.any():
            raise InputError(
                "this model needs first branching points, and no row has 'branch' in the column kind "
                "with 1 in the column order"
            )
        if not len(self.ends):
            raise InputError("this model needs end points, and no row has 'end' in the column kind and a tree")


def points_of(pattern: PointPattern, kind: str | None = None) -> PointPattern:
    """The points of one kind: by default the ends, or all points where there are no kinds."""
    if not len(pattern) or kind == "all" or (kind is None and "kind" not in pattern.marks):
        return pattern
    return pattern.of_kind(kind or "end")


def parent_points(patterns: Sequence[PointPattern], kind: str) -> list[Floats]:
    """The planar positions of each sample's base points or first branching points."""
    if kind == "first-branch" and any("tree" in pattern.marks for pattern in patterns):
        trees = ObservedTrees.of(Study({Sample(sample=str(i + 1)): pattern for i, pattern in enumerate(patterns)}))
        centres = trees.centres(kind)
        own = [centres[rows] for rows in rows_by_sample(trees.samples, len(patterns))]
        return [points[~np.isnan(points[:, 0])] for points in own]
    found = [points_of(pattern, kind).points[:, :2] for pattern in patterns]
    if not any(map(len, found)):
        raise InputError(f"this model starts from {kind} points, and the column kind marks none")
    return found


def require_columns(pattern: PointPattern, *names: str) -> None:
    uses = {"kind": "kind (base, branch or end)", "tree": "tree (the tree that each point belongs to)"}
    if len(pattern) and (absent := [uses[name] for name in names if name not in pattern.marks]):
        raise InputError(
            f"this model needs the column {' and the column '.join(absent)}; add it, or name it with --column"
        )


def tree_names(pattern: PointPattern) -> Array:
    """Each point's tree as text, empty where it has none."""
    names = np.asarray(pattern.marks.get("tree", np.full(len(pattern), ""))).astype(str)
    return np.where(names == "nan", "", names)


def rows_by_sample(samples: Ints, count: int) -> list[Ints]:
    """The rows of each sample, given the sample of each row in ascending order."""
    return np.split(np.arange(len(samples)), np.searchsorted(samples, np.arange(1, count)))


def polar(steps: Floats) -> tuple[Floats, Floats]:
    return np.hypot(steps[:, 0], steps[:, 1]), np.arctan2(steps[:, 1], steps[:, 0])


def _trees_of(pattern: PointPattern) -> tuple[Array, Floats, Floats, Floats, Ints, Ints, Ints]:
    kinds, labels = np.asarray(pattern.marks.get("kind", ()), str), tree_names(pattern)
    if (kinds == "end").any() and not (labels[kinds == "end"] != "").any() and (kinds == "base").any():
        raise InputError("no end point has a value in the column tree; give each end the tree of its base")
    # A base with no tree is still a neighbour of the others. Any other point with none says nothing of a tree.
    lone = (labels == "") & (kinds == "base")
    names, trees = np.unique(labels, return_inverse=True)
    trees[lone] = len(names) + np.arange(lone.sum())
    count, kinds = len(names) + int(lone.sum()), np.where((labels == "") & ~lone, "", kinds)
    points = pattern.points[:, :2]

    def single(rows: Bools, what: str, remedy: str) -> Floats:
        if len(repeated := np.flatnonzero(np.bincount(trees[rows], minlength=count) > 1)):
            raise InputError(f"trees {listing(names[repeated])} have more than one {what}; {remedy}")
        positions = np.full((count, 2), np.nan)
        positions[trees[rows]] = points[rows]
        return positions

    bases = single(kinds == "base", "base point", "give each tree of a sample its own value in the column tree")
    first = (kinds == "branch") & (pattern.marks["order"] == 1 if "order" in pattern.marks else True)
    if "order" in pattern.marks:  # a tree that parts at its very base has one on each arm; the nearest is taken
        rows = np.flatnonzero(first)[np.argsort(polar(points - bases[trees])[0][first], kind="stable")]
        first[np.delete(rows, np.unique(trees[rows], return_index=True)[1])] = False
    forks = single(first, "first branching point", "mark one per tree with 1 in the column order")
    cut = np.flatnonzero(kinds == "cut")
    axial = cut[pattern.window.project().border_distance(points[cut]) > CUT_MARGIN] if len(cut) else cut
    ends = kinds == "end"
    cuts, axial_cuts = (np.bincount(trees[rows], minlength=count) for rows in (cut, axial))
    return np.append(names, labels[lone]), bases, forks, points[ends], trees[ends], cuts, axial_cuts
