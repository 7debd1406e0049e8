"""Lay one day's dendrites over another's, by their centre lines and the pattern of their spines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from nervure.core.arrays import Floats, Ints
from nervure.core.errors import InputError
from nervure.core.forest import Forest
from nervure.core.vectors import unit_vectors
from nervure.spines.dendrites import Dendrites

SQUASH = np.array([1, 1, 0.35])  # positions are about three times less sure along z
LINE_STEP = 0.5  # µm between the points of a centre line
LINE_WEIGHT = 0.2  # neighbouring points err together, so each counts as this share of an observation
SWAY = 0.45  # µm that a spine's tip moves along an axis between sessions
NEAR_TURNS, ALL_TURNS = np.radians(np.arange(-15, 16, 3)), np.radians(np.arange(-180, 180, 3))
VOTERS, VOTE_BIN = 60, 1.5  # points; µm
FIRST_REACH = 45.0  # µm; half a step between turns moves a point this far out by about a bin
# Tissue bends by about BEND µm over BEND_LENGTH µm, and stretches or tilts by about STRETCH.
BEND, BEND_LENGTH, STRETCH, MOST_KNOTS = 0.4, 12.0, 0.03, 120
TURN_COST = 12.0  # nats; among so many large turns, one fits about this much better by chance
AGREEMENT, NEAR = 0.7, 5.0  # µm within which two landmarks coincide, and are near enough to compare
# In standard deviations of `agreement`: the search alone nearly always finds CHANCE, and seldom SURE.
CHANCE, SURE = 3.0, 6.0
LEAST_OVERLAP = 0.75
MANY = 20  # spines, enough to expect more than chance from the same dendrite


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Spine tips, and points on the shafts' centre lines with their directions: (n, 3) arrays, which may be empty."""

    tips: Floats
    line: Floats
    tangents: Floats

    @classmethod
    def of(cls, tips: Floats, backbone: Forest | None) -> Landmarks:
        dendrites = Dendrites.of(backbone or Forest.empty())
        if not len(dendrites):
            return cls(tips, np.empty((0, 3)), np.empty((0, 3)))
        places = dendrites.spaced(LINE_STEP)
        return cls(tips, dendrites.at(*places), dendrites.frames(*places)[:, 0])

    def __add__(self, other: Landmarks) -> Landmarks:
        return Landmarks(
            *map(np.vstack, [(self.tips, other.tips), (self.line, other.line), (self.tangents, other.tangents)])
        )

    def moved(self, warp: Warp) -> Landmarks:
        return Landmarks(warp(self.tips), warp(self.line), self.tangents @ warp.turn)

    @cached_property
    def points(self) -> Floats:
        return np.vstack([self.tips, self.line])

    @cached_property
    def middle(self) -> Floats:
        """The spine, or else the point of a shaft, nearest to the median of all."""
        points = self.tips if len(self.tips) else self.line
        return np.asarray(points[np.linalg.norm(points - np.median(points, axis=0), axis=1).argmin()])

    def around(self, centre: Floats, reach: float) -> Landmarks:
        tips, line = (np.linalg.norm(points - centre, axis=1) <= reach for points in (self.tips, self.line))
        return Landmarks(self.tips[tips], self.line[line], self.tangents[line])

    @cached_property
    def tip_index(self) -> KDTree:
        return KDTree(self.tips * SQUASH)

    @cached_property
    def line_index(self) -> KDTree:
        return KDTree(self.line * SQUASH)

    def directions(self, points: Floats) -> Floats:
        """The shaft's direction in the plane near (n, 3) points; without a line, that of the nearest spines."""
        if len(self.line):
            along = self.tangents[self.line_index.query(points * SQUASH)[1]]
        else:
            rows = self.tip_index.query(points * SQUASH, k=list(range(1, min(len(self.tips), 8) + 1)))[1]
            near = self.tips[rows, :2] - self.tips[rows, :2].mean(axis=1, keepdims=True)
            along = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][..., -1]
        return unit_vectors(np.column_stack([along[:, :2], np.zeros(len(along))]) + np.array([1e-9, 0, 0]))


@dataclass(frozen=True, eq=False)
class Warp:
    """A turn about z by `angle` radians and a `shift`, then a smooth displacement spanned by `knots`."""

    angle: float
    shift: Floats
    knots: Floats
    weights: Floats

    @classmethod
    def rigid(cls, angle: float = 0.0, shift: Floats | None = None) -> Warp:
        return cls(angle, np.zeros(3) if shift is None else shift, np.zeros((1, 3)), np.zeros((4, 3)))

    @property
    def turn(self) -> Floats:
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])

    def __call__(self, points: Floats) -> Floats:
        placed = points @ self.turn + self.shift
        return placed + self.basis(placed) @ self.weights if self.weights.any() else placed

    def inverse(self, points: Floats) -> Floats:
        placed = points
        for _ in range(5):
            placed = points - self.basis(placed) @ self.weights
        return (placed - self.shift) @ self.turn.T

    def basis(self, placed: Floats) -> Floats:
        """Shift, stretch and bumps, scaled so that weights of about 1 are to be expected."""
        spacing = BEND_LENGTH if len(self.knots) < MOST_KNOTS / 4 else max(BEND_LENGTH, _spacing(self.knots))
        bumps = np.exp(-cdist(placed[:, :2], self.knots[:, :2], "sqeuclidean") / spacing**2)
        return np.column_stack(
            [np.full(len(placed), 10.0), STRETCH * (placed - self.knots.mean(axis=0))[:, :2], BEND * bumps]
        )


def register(moving: Landmarks, fixed: Landmarks) -> Warp:
    """The warp that takes `moving` onto `fixed`. Raises `InputError` if they do not show the same dendrites."""
    warp = _search(moving, fixed, NEAR_TURNS)
    if agreement(moving.moved(warp), fixed) < SURE:
        turned = _search(moving, fixed, ALL_TURNS)
        if _score(moving, fixed, turned, SWAY) > _score(moving, fixed, warp, SWAY) + TURN_COST:
            warp = turned
    moved = moving.moved(warp)
    spines_agree, shafts_agree = agreement(moved, fixed), overlap(moved, fixed)
    many = min(len(moving.tips), len(fixed.tips)) >= MANY
    if (spines_agree < SURE and shafts_agree < LEAST_OVERLAP) or (many and spines_agree < CHANCE):
        raise InputError(
            "its dendrites and spines do not match those of the time points before; "
            "track one field of view at a time, and check the voxel sizes"
        )
    return warp


def overlap(one: Landmarks, other: Landmarks) -> float:
    """Of one centre line's points near the other, the share that lies on it: the larger way round, or NaN."""
    if not (len(one.line) and len(other.line)):
        return np.nan
    gaps = (np.asarray(b.line_index.query(a.line * SQUASH)[0]) for a, b in [(one, other), (other, one)])
    return max(float((gap < AGREEMENT).sum() / max(int((gap < NEAR).sum()), 1)) for gap in gaps)


def agreement(one: Landmarks, other: Landmarks) -> float:
    """By how many standard deviations more spines coincide than do after sliding them along their shaft."""
    if not (len(one.tips) and len(other.tips)):
        return 0.0
    slides = np.array([0, -5, -4, -3, -2, 2, 3, 4, 5])[:, None, None] * one.directions(one.tips)
    hits = np.asarray(other.tip_index.query((one.tips + slides) * SQUASH)[0]) < AGREEMENT
    hits = hits[:, other.tip_index.query(one.tips * SQUASH)[0] < NEAR]
    chance = (hits[1:].sum() + 1) / (hits[1:].size + 5)
    # Warping brings a small share of any spines together, which among thousands would pass for proof.
    count = min(hits.shape[1], 100)
    return float((hits[0].sum() / max(hits.shape[1], 1) - chance) * np.sqrt(count / (chance * (1 - chance))))


def _search(moving: Landmarks, fixed: Landmarks, turns: Floats) -> Warp:
    """Guess on the middle of the field, where a slightly wrong turn does little harm, and refine the best outwards."""
    middle = moving.around(moving.middle, FIRST_REACH)
    guesses = sorted(_guesses(middle, fixed, turns), key=lambda warp: -_score(middle, fixed, warp, 2 * SWAY))
    return max((_refine(moving, fixed, guess) for guess in guesses[:3]), key=lambda w: _score(moving, fixed, w, SWAY))


def _guesses(moving: Landmarks, fixed: Landmarks, turns: Floats) -> Iterator[Warp]:
    """For each turn, the shifts that most pairs of spines, or of points on the shafts, vote for."""
    yield Warp.rigid()
    for ours, theirs in [(moving.tips, fixed.tips), (moving.line[::4], fixed.line[::2])]:
        if not (len(ours) and len(theirs)):
            continue
        ours = ours[np.argsort(np.linalg.norm(ours - moving.middle, axis=1))[:VOTERS]]
        for angle in turns:
            votes = (theirs[:, None] - ours @ Warp.rigid(angle).turn).reshape(-1, 3)
            for offset in (0, 0.5):
                cells = _cells(votes / VOTE_BIN + offset)
                for cell in np.argsort(-np.bincount(cells), kind="stable")[:2]:
                    yield Warp.rigid(angle, np.median(votes[cells == cell], axis=0))


def _cells(points: Floats) -> Ints:
    """Number the unit squares of the plane that hold points, and give each point's."""
    x, y = np.floor(points[:, :2]).astype(np.int64).T
    return np.unique(x * 2**32 + y, return_inverse=True)[1]


def _spacing(knots: Floats) -> float:
    return float(np.median(KDTree(knots[:, :2]).query(knots[:, :2], k=[2])[0]))


def _score(moving: Landmarks, fixed: Landmarks, warp: Warp, spread: float) -> float:
    """About the log-likelihood ratio of an overlay against none. Of equal overlays, the least turned wins."""
    total = 2 * np.cos(warp.angle)
    for points, index, weight in [(moving.tips, fixed.tip_index, 1), (moving.line, fixed.line_index, LINE_WEIGHT)]:
        stride = len(points) // 300 + 1
        distances = index.query(warp(points[::stride]) * SQUASH, distance_upper_bound=4 * spread)[0]
        total += weight * stride * np.log1p(10 * np.exp(-0.5 * (distances / spread) ** 2)).sum()
    return float(total)


def _refine(moving: Landmarks, fixed: Landmarks, guess: Warp) -> Warp:
    """Pull tips to tips and lines to lines, ever more choosily, with weights that fade for what has no partner."""
    stride = len(moving.line) // 1000 + 1
    moving = Landmarks(moving.tips, moving.line[::stride], moving.tangents[::stride])
    placed, size = guess(moving.points), BEND_LENGTH
    while (cells := _cells(placed / size)).max() >= MOST_KNOTS:
        size *= 1.3
    knots = np.column_stack([np.bincount(cells, column) / np.bincount(cells) for column in placed.T])
    warp = replace(guess, knots=knots, weights=np.zeros((len(knots) + 3, 3)))
    basis, weights, tips = warp.basis(placed), warp.weights, len(moving.tips)
    distances_out = np.linalg.norm(moving.points - moving.middle, axis=1)
    reaches = FIRST_REACH * 1.5 ** np.arange(np.log(distances_out.max() / FIRST_REACH + 1e-9) / np.log(1.5))
    rounds = [(reach, 1.5) for reach in reaches for _ in range(2)] + [(np.inf, s) for s in np.geomspace(2.5, 1, 6)]
    for reach, looseness in [*rounds, (np.inf, 1), (np.inf, 1)]:
        spread = SWAY * looseness
        now = placed + basis @ weights
        targets, trust = now.copy(), np.zeros(len(now))
        sliding = np.zeros((len(now), 2))  # the direction in which a point may slide freely
        for rows, theirs, index in [
            (np.s_[:tips], fixed.tips, fixed.tip_index),
            (np.s_[tips:], fixed.line, fixed.line_index),
        ]:
            if len(theirs):
                distances, nearest = index.query(now[rows] * SQUASH)
                closeness = np.exp(-0.5 * (distances / spread) ** 2)
                targets[rows], trust[rows] = theirs[nearest], closeness / (closeness + 0.1) / spread**2
        if len(fixed.line):
            sliding[tips:], trust[tips:] = (
                fixed.directions(now[tips:])[:, :2],
                min(LINE_WEIGHT * stride, 1) * trust[tips:],
            )
        used = (distances_out <= reach) & (trust > 1e-3)
        weights = _solve(basis[used], (targets - placed)[used], trust[used], sliding[used])
    return replace(warp, weights=weights)


def _solve(basis: Floats, wanted: Floats, trust: Floats, sliding: Floats) -> Floats:
    """Weighted least squares with a unit prior on the weights. Misfit along `sliding` is free."""

    def gram(weights: Floats) -> Floats:
        return basis.T @ (basis * weights[:, None])

    held = trust[:, None, None] * (np.eye(2) - sliding[:, :, None] * sliding[:, None])
    mixed = gram(held[:, 0, 1])
    matrix = np.block([[gram(held[:, 0, 0]), mixed], [mixed, gram(held[:, 1, 1])]])
    pull = basis.T @ np.einsum("nab,nb->na", held, wanted[:, :2])
    plane = np.linalg.solve(matrix + np.eye(len(matrix)), pull.T.ravel()).reshape(2, -1)
    # Depth is less sure, and varies more, by the same factor.
    depth = np.linalg.solve(gram(trust) + np.eye(basis.shape[1]), basis.T @ (trust * wanted[:, 2]))
    return np.column_stack([*plane, depth])
