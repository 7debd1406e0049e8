"""Follow spines over time."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from nervure.core.arrays import Bools, Floats, Ints
from nervure.core.errors import InputError, about
from nervure.spines.linking import MISS_BITS, REACH, SURE_BITS, Movement, Tips, best_matching, chain
from nervure.spines.registration import CHANCE, LINE_STEP, SQUASH, SURE, Landmarks, Warp, agreement, register
from nervure.spines.tracks import Link, TimePoint, Tracks

# The bits that a gain or a loss costs. They are few: a day's bits already allow for how rare spines are, and a
# detector errs alike on all days. Set so that turnover matches an annotator's (benchmarks/tracking.py).
CHANGE_BITS = 0.25
# A new spine on the very place of a lost one is a coincidence. With its two changes it outweighs one missed day.
RETURN_BITS = 4.0
SHAFT_PLAY = 1.5  # µm; a shaft with no traced line this close was not searched that day
BORDER = np.array([0.5, 0.5, 0.0])  # µm; a head this close to the image's edge is cut, and easily passed over
LINK_PLAY = 1.0  # µm between a person's mark and the spine that is meant
MOST_TIME_POINTS = 500

logger = logging.getLogger(__name__)


def track_spines(
    times: Sequence[TimePoint],
    *,
    links: Iterable[Link] = (),
    movement: Movement | None = None,
    change_bits: float = CHANGE_BITS,
) -> Tracks:
    """Register time points, link their spines, and decide on which days each spine was there.

    Parameters
    ----------
    times : sequence of TimePoint
        In the order of time.
    links : iterable of Link
        A person's decisions, which overrule the automatic ones.
    movement : Movement, optional
        How far tips are expected to move.
    change_bits : float
        The cost of a gain or a loss. More of it drops the changes that rest on weak evidence.
    """
    _check(times)
    flat = any(time.flat for time in times)
    with threadpool_limits(1, "blas"):  # on a busy machine its threads wait for each other, eight times as long
        views = _register(times, flat)
    decisions, unmatched = _resolve(links, views)
    rows, movement, bound = _link(views, decisions, movement or Movement())
    places = _places(views, rows)
    in_view = np.column_stack([view.sees(tips) for view, tips in zip(views, places, strict=True)]) | (rows >= 0)
    rows, bits = _gather_evidence(views, rows, places, in_view, movement)
    bits[bound] = SURE_BITS
    present = most_probable_presence(bits, change_bits)
    registered = np.stack([tips.positions for tips in places], axis=1)
    return Tracks.of(times, [view.warp for view in views], rows, present, in_view, registered, unmatched)


def most_probable_presence(bits: Floats, change_bits: float = CHANGE_BITS) -> Bools:
    """For (sites, days) evidence, the presence with the most bits, less the costs of its changes and returns."""
    # Viterbi's algorithm. Rows are from and columns to: not yet there, there, gone.
    costs = np.array([[0, change_bits, np.inf], [np.inf, 0, change_bits], [np.inf, change_bits + RETURN_BITS, 0]])
    gains = bits.T[..., None] * np.array([0, 1, 0])
    scores, choices = gains[0] - np.array([0, 0, np.inf]), []
    for gain in gains[1:]:
        ways = scores[:, :, None] - costs
        scores = ways.max(axis=1) + gain
        choices.append(ways.argmax(axis=1))
    states = [scores.argmax(axis=1)]
    for choice in reversed(choices):
        states.append(choice[np.arange(len(bits)), states[-1]])
    return np.asarray(np.column_stack(states[::-1]) == 1)


@dataclass(frozen=True, eq=False)
class _View:
    """A time point in the first one's coordinates. `tips` holds all its candidates."""

    time: TimePoint
    warp: Warp
    landmarks: Landmarks
    tips: Tips

    @classmethod
    def of(cls, time: TimePoint, warp: Warp, landmarks: Landmarks, tips: Floats) -> _View:
        landmarks, tips = landmarks.moved(warp), warp(tips)
        along, offsets = np.zeros_like(tips), np.zeros_like(tips)
        if len(landmarks.points):
            along = landmarks.directions(tips)
        if len(landmarks.line):
            feet = landmarks.line[landmarks.line_index.query(tips * SQUASH)[1]]
            offsets = (tips - feet) * [1, 1, 0]
        return cls(time, warp, landmarks, Tips(tips, along, offsets))

    def sees(self, tips: Tips) -> Bools:
        """Whether spines at these places would lie in the image, beside a shaft that was traced."""
        seen = np.ones(len(tips), bool)
        if self.time.bounds is not None:
            axes = np.s_[: 3 if tips.positions[:, 2].any() else 2]
            here, (low, high) = self.warp.inverse(tips.positions)[:, axes], self.time.bounds
            seen &= ((here >= (low + BORDER)[axes]) & (here <= (high - BORDER)[axes])).all(axis=1)
        if self.time.backbone is not None:
            # Where a spine's own day has no backbone, its offset is not known, and a long spine's reach stands in.
            play = np.where(tips.offsets.any(axis=1), SHAFT_PLAY, REACH)
            seen &= self.landmarks.line_index.query((tips.positions - tips.offsets) * SQUASH)[0] <= play
        return seen


def _check(times: Sequence[TimePoint]) -> None:
    if not 2 <= len(times) <= MOST_TIME_POINTS:
        raise InputError(f"tracking takes 2 to {MOST_TIME_POINTS} time points of the same dendrites, not {len(times)}")
    days = [time.day for time in times if time.day is not None]
    if len(days) not in (0, len(times)) or not all(a < b for a, b in pairwise(days)):
        raise InputError(f"give one day for each time point, in rising order, not {days}")


def _register(times: Sequence[TimePoint], flat: bool) -> list[_View]:
    """Each time point goes onto the last two that show anything, so that one poor day does not break the chain."""
    views: list[_View] = []
    for time in times:
        keep = np.array([1, 1, not flat])
        tips, marks = time.shapes.tips * keep, Landmarks.of(time.shapes.tips[time.bits > 0] * keep, time.backbone)
        marks = Landmarks(marks.tips, marks.line * keep, marks.tangents)
        earlier = [view.landmarks for view in views if len(view.landmarks.points)][-2:]
        warp, name = Warp.rigid(), time.name or f"time point {len(views) + 1}"
        if earlier and len(marks.points):
            with about(name):
                warp = register(marks, fixed := sum(earlier[1:], earlier[0]))
            if len(marks.tips) and agreement(marks.moved(warp), fixed) < (CHANCE + SURE) / 2:
                logger.warning("%s: few spines confirm its alignment; check the maps in the figure.", name)
        views.append(_View.of(time, warp, marks, tips))
    return views


# A spine is (time point, row). A decision says whether two are the same.
_Decisions = dict[tuple[tuple[int, int], tuple[int, int]], bool]


def _resolve(links: Iterable[Link], views: Sequence[_View]) -> tuple[_Decisions, tuple[Link, ...]]:
    """The spines that a person's links mean, and the links whose spines are gone. A later link overrules an earlier."""

    def spine(time: int, point: Sequence[float]) -> tuple[int, int] | None:
        if not 0 <= time < len(views):
            return None
        shapes, rows = views[time].time.shapes, np.flatnonzero(views[time].time.bits > 0)
        gaps = np.linalg.norm((np.stack([shapes.heads, shapes.tips])[:, rows] - point) * SQUASH, axis=2).min(axis=0)
        return (time, int(rows[gaps.argmin()])) if (gaps <= LINK_PLAY).any() else None

    decisions: _Decisions = {}
    unmatched = []
    for link in links:
        one, other = spine(link.first_time, link.first_point), spine(link.second_time, link.second_point)
        if one is None or other is None or one[0] == other[0]:
            unmatched.append(link)
            continue
        first, second = sorted([one, other])
        if link.same:
            rivals = [(a, b) for (a, b), same in decisions.items() if same and (a == first or b == second)]
            decisions = {pair: same for pair, same in decisions.items() if pair not in rivals}
        decisions[first, second] = link.same
    return decisions, tuple(unmatched)


def _link(views: Sequence[_View], decisions: _Decisions, movement: Movement) -> tuple[Ints, Movement, Bools]:
    """Chain the selected spines of all days into sites.

    Returns each site's row on each day, or −1; the movement that was fitted; and the days that a forced link spans.
    """
    spines = [(day, int(row)) for day, view in enumerate(views) for row in np.flatnonzero(view.time.bits > 0)]
    number = {spine: k for k, spine in enumerate(spines)}
    ruled = {(number[a], number[b]): same for (a, b), same in decisions.items()}
    tips = Tips.concatenate([view.tips.select(view.time.bits > 0) for view in views])
    watched = np.column_stack([view.sees(tips) for view in views]).cumsum(axis=1)
    if length := LINE_STEP * sum(len(view.landmarks.line) for view in views):
        # Spines are often marked on a part of the backbone only, so a very low density is not believed.
        movement = replace(movement, density=float(np.clip(len(spines) / length, 0.3, 5)))
    after, movement = chain(tips, np.array([day for day, _ in spines], int), watched, movement, ruled)

    rows, bound = np.full((len(spines), len(views)), -1), np.zeros((len(spines), len(views)), bool)
    sites = np.arange(len(spines))
    for k, ((day, row), later) in enumerate(zip(spines, after.tolist(), strict=True)):
        rows[sites[k], day] = row
        # Two spines that a person parted must not meet through the days between them either.
        if later >= 0 and not any(b == later and not same and sites[a] == sites[k] for (a, b), same in ruled.items()):
            sites[later] = sites[k]
            bound[sites[k], day : spines[later][0] + 1] |= (k, later) in ruled
    return rows[np.unique(sites)], movement, bound[np.unique(sites)]


def _places(views: Sequence[_View], rows: Ints) -> list[Tips]:
    """For each day, where every site is or is to be expected: at its sighting nearest in time."""
    every, starts = Tips.concatenate([view.tips for view in views]), np.cumsum([0, *(len(view.tips) for view in views)])
    days, sites = np.arange(len(views)), np.arange(len(rows))
    nearest = [np.where(rows >= 0, np.abs(days - day), len(views)).argmin(axis=1) for day in days]
    return [every.select(starts[day] + rows[sites, day]) for day in nearest]


def _gather_evidence(
    views: Sequence[_View], rows: Ints, places: Sequence[Tips], in_view: Bools, movement: Movement
) -> tuple[Ints, Floats]:
    """Give the sites that lack a spine on a day the unselected candidate at their place, and each day's bits."""
    rows, bits = rows.copy(), np.where(in_view, -MISS_BITS, 0.0)
    for day, view in enumerate(views):
        own = view.time.bits
        lacking = np.flatnonzero((rows[:, day] < 0) & in_view[:, day])
        spare = np.flatnonzero((own <= 0) & ((own > -MISS_BITS) | np.isneginf(own)))
        pairs, gains = movement.links(places[day].select(lacking), view.tips.select(spare))
        gains = gains + np.maximum(own[spare[pairs[:, 1]]], -MISS_BITS)
        pairs = best_matching(pairs[gains > 0], gains[gains > 0])
        rows[lacking[pairs[:, 0]], day] = spare[pairs[:, 1]]
        found = rows[:, day] >= 0
        bits[found, day] = np.clip(own[rows[found, day]], -SURE_BITS, SURE_BITS)
    return rows, bits
