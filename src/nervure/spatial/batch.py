"""Many point patterns in flat arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nervure.core.arrays import Array, Floats, Ints, set_fields
from nervure.core.errors import InputError
from nervure.core.network import Network, NetworkPattern
from nervure.core.pattern import PointPattern
from nervure.core.study import Design, Sample, Study
from nervure.core.windows import Window

type Pattern = PointPattern | NetworkPattern
# Whatever can be summarised or checked: a study, the same on networks, or a lone pattern.
type Samples = Study | Mapping[Sample, Pattern] | Pattern


@dataclass(frozen=True, eq=False)
class Batch:
    """Patterns that go through a summary function in one call.

    Pattern i is ``points[offsets[i]:offsets[i + 1]]`` in ``windows[i % len(windows)]``, so replicates of a
    study follow each other and share its windows. That the points lie inside is not checked.
    """

    points: Floats
    offsets: Ints
    windows: Sequence[Window | Network]
    marks: Mapping[str, Array] = field(default_factory=dict)
    counts: Ints = field(init=False)
    ndim: int = field(init=False)

    def __post_init__(self) -> None:
        points, offsets = np.ascontiguousarray(self.points, float), np.ascontiguousarray(self.offsets, np.int64)
        counts = offsets[1:] - offsets[:-1]
        if not self.windows or not len(counts) or len(counts) % len(self.windows):
            raise InputError("a batch needs one or more patterns for each of its windows")
        if points.ndim != 2 or any(window.ndim != points.shape[1] for window in self.windows):
            raise InputError("a batch's points and windows need the same number of axes")
        if offsets[0] != 0 or offsets[-1] != len(points) or counts.min() < 0:
            raise InputError("a batch's offsets rise from 0 to the number of points")
        set_fields(self, points=points, offsets=offsets, counts=counts, ndim=points.shape[1])

    @classmethod
    def of(cls, patterns: Iterable[Pattern]) -> Batch:
        """Join patterns, with the marks that all those with points have."""
        parts = list(patterns)
        if len(parts) == 1:
            # A pattern is valid already, and checking it again would take a tenth of a small one's time.
            batch, points, offsets = object.__new__(cls), parts[0].points, np.array([0, len(parts[0])])
            vars(batch).update(points=points, offsets=offsets, counts=offsets[1:], marks=parts[0].marks)
            vars(batch).update(windows=[parts[0].window], ndim=points.shape[1])
            return batch
        if not parts:
            raise InputError("there are no samples")
        if len({part.window.ndim for part in parts}) > 1:
            raise InputError("some samples are 2D and some 3D; drop z with --project")
        filled = [part for part in parts if len(part)] or parts
        names = [name for name in filled[0].marks if all(name in part.marks for part in filled)]
        return cls(
            np.concatenate([part.points for part in parts]),
            np.cumsum([0, *map(len, parts)]),
            [part.window for part in parts],
            {name: np.concatenate([part.marks[name] for part in filled]) for name in names},
        )

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def volumes(self) -> Floats:
        """Of each pattern's window."""
        return np.array([window.volume for window in self.windows] * (len(self) // len(self.windows)))

    @property
    def owners(self) -> Ints:
        """Each point's pattern."""
        return np.repeat(np.arange(len(self)), self.counts)

    def totals(self, values: Array) -> Floats:
        """Sum a value per point over each pattern."""
        return np.asarray(np.bincount(self.owners, values, len(self)), float)

    def border_distances(self) -> Floats:
        """Each point's distance from the boundary of its window."""
        homes = self.owners % len(self.windows)
        members = np.split(np.argsort(homes, kind="stable"), np.cumsum(np.bincount(homes)))
        distances = np.empty(len(self.points))
        for window, rows in zip(self.windows, members, strict=False):
            assert not isinstance(window, Network)
            distances[rows] = window.border_distance(self.points[rows])
        return distances


def unpack(samples: Samples) -> tuple[Design, Batch]:
    """Who the samples belong to, and their points."""
    if isinstance(samples, Study):
        return samples.design, Batch.of(samples.patterns.values())
    patterns = samples if isinstance(samples, Mapping) else {Sample(): samples}
    return Design.of(patterns), Batch.of(patterns.values())
