"""Images whose spines are known, to learn from and to score against."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from nervure.core.arrays import Bools, Floats, Ints, set_fields
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.spines.bumps import heads_behind
from nervure.spines.strips import Strip, make_strips, working_image

# How far a found spine may lie from a marked one, in µm: heads in 2D; tips in xy and in z for stacks.
HEAD_TOLERANCE, TIP_TOLERANCE, DEPTH_TOLERANCE = 0.6, 1.0, 2.0
LONGEST_HEAD = 1.5  # µm from centre to tip in the plane


@dataclass(frozen=True, eq=False)
class Example:
    """An image with its backbone and all the spines on it.

    Parameters
    ----------
    heads, tips : (n, 3) arrays
        Unknown tips are NaN. So may heads be, if `completed` is called.
    group : str
        Examples that show the same dendrite share a group, and are left out together in cross-validation.
    inspected : array of bool, optional
        The backbone's nodes whose spines were marked; all by default.
    doubtful : (m, 3) array
        Heads that count neither as spines nor as mistakes.
    """

    image: Image
    backbone: Forest
    heads: Floats
    tips: Floats
    group: str = ""
    inspected: Bools | None = None
    doubtful: Floats = field(default_factory=lambda: np.empty((0, 3)))
    name: str = ""

    def __post_init__(self) -> None:
        set_fields(self, image=working_image(self.image))

    @cached_property
    def strips(self) -> list[Strip]:
        strips = make_strips(self.image, self.backbone)
        return [strip for strip in strips if self.inspected is None or self.inspected[strip.nodes].sum() > 2]

    @cached_property
    def nodes(self) -> KDTree:
        return KDTree(self.backbone.positions)

    def completed(self) -> Example:
        """Find the heads that only a tip marks, and forget tips that were left behind when their head was moved."""
        heads, unknown = self.heads.copy(), np.isnan(self.heads[:, 0])
        heads[unknown] = heads_behind(self.image, self.strips, self.tips[unknown])
        stale = np.linalg.norm((self.tips - heads)[:, :2], axis=1, keepdims=True) > LONGEST_HEAD
        return replace(self, heads=heads, tips=np.where(stale & ~unknown[:, None], np.nan, self.tips))

    def divided(self, count: int) -> list[Example]:
        """Parts with about as many spines each, cut across the direction in which the spines spread most."""
        axis = np.ptp(self.heads, axis=0).argmax()
        cuts = np.quantile(self.heads[:, axis], np.arange(1, count) / count)
        of_node = np.searchsorted(cuts, self.backbone.positions[:, axis])
        of_spine = of_node[self.nodes.query(self.heads)[1]]
        return [
            replace(
                self,
                heads=self.heads[of_spine == part],
                tips=self.tips[of_spine == part],
                inspected=(of_node == part) & (True if self.inspected is None else self.inspected),
                doubtful=np.concatenate([self.doubtful, self.heads[of_spine != part]]),
                name=f"{self.name} part {part + 1}",
            )
            for part in range(count)
        ]

    def covers(self, points: Floats) -> Bools:
        """Whether a spine at each of these points would have been marked."""
        if self.inspected is None:
            return np.ones(points.shape[:-1], bool)
        return np.asarray(self.inspected[self.nodes.query(points)[1]])

    def judge(self, heads: Floats, tips: Floats, order: Floats) -> tuple[Bools, Bools]:
        """Which found spines match a marked one, one to one, and which can be judged at all.

        Where two could take the same mark, the one higher in `order` does.
        """
        if self.image.ndim == 3 and np.isfinite(self.tips).all():
            allowed = _near(tips, self.tips, TIP_TOLERANCE)
        else:
            allowed = _near(heads, self.heads, HEAD_TOLERANCE)
        hit = np.zeros(len(heads), bool)
        hit[_match(allowed, order)] = True
        return hit, hit | (self.covers(heads) & ~_near(heads, self.doubtful, HEAD_TOLERANCE).any(axis=1))


def _near(a: Floats, b: Floats, tolerance: float) -> Bools:
    return np.asarray((cdist(a[:, :2], b[:, :2]) <= tolerance) & (np.abs(a[:, 2:] - b[:, 2]) <= DEPTH_TOLERANCE))


def _match(allowed: Bools, order: Floats) -> Ints:
    # Matchable sets form a matroid, so any positive weights give a largest matching.
    ranks = 1.0 + np.argsort(np.argsort(order))
    rows, columns = linear_sum_assignment(allowed * ranks[:, None], maximize=True)
    return np.asarray(rows[allowed[rows, columns]])
