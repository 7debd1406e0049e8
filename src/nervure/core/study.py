"""Samples within subjects within groups."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nervure.core.arrays import Ints, set_fields
from nervure.core.errors import InputError, listing
from nervure.core.pattern import PointPattern


class Sample(NamedTuple):
    """What identifies a sample: all four together. A level that the design lacks is an empty string."""

    group: str = ""
    subject: str = ""
    site: str = ""
    sample: str = ""

    @property
    def name(self) -> str:
        return "/".join(filter(None, self)) or "all"


@dataclass(frozen=True, eq=False)
class Design:
    """Which samples belong to which subject, and which subjects to which group, in order of first appearance.

    Sites are kept apart: a subject or a group at two sites is listed twice. So is a subject in two
    groups: see `individuals`. A sample with no subject is a subject of its own.

    Attributes
    ----------
    samples, subjects, groups : tuple of Sample
        The fields below a subject's or a group's level are empty.
    subject_of : (samples,) array
        Each sample's index in `subjects`.
    group_of : (subjects,) array
        Each subject's index in `groups`.
    """

    samples: tuple[Sample, ...]
    subjects: tuple[Sample, ...]
    groups: tuple[Sample, ...]
    subject_of: Ints
    group_of: Ints

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> Design:
        every = tuple(samples)
        subjects, subject_of = _number([key._replace(sample="") if key.subject else key for key in every])
        groups, group_of = _number([Sample(group=key.group, site=key.site) for key in subjects])
        return cls(every, subjects, groups, subject_of, group_of)

    def names(self, level: str) -> list[str]:
        """Names of the samples, subjects or groups: their own where these are unique, else the whole path."""
        keys = {"sample": self.samples, "subject": self.subjects, "group": self.groups}[level]
        own = [getattr(key, level) or (key.sample or key.subject) for key in keys]
        if all(own) and max(Counter(own).values(), default=0) == 1:
            return own
        return [key.name if any(key) or len(keys) == 1 else "unassigned" for key in keys]  # beside others, not "all"


def _number(keys: Sequence[Sample]) -> tuple[tuple[Sample, ...], Ints]:
    index: dict[Sample, int] = {}
    numbers = np.array([index.setdefault(key, len(index)) for key in keys], np.int64)
    return tuple(index), numbers


@dataclass(frozen=True, eq=False)
class Study:
    """One point pattern for each sample."""

    patterns: Mapping[Sample, PointPattern]

    def __post_init__(self) -> None:
        if not all(isinstance(key, Sample) for key in self.patterns):
            raise InputError("a study's keys are Sample(group, subject, site, sample)")
        patterns = {Sample(*map(str, key)): pattern for key, pattern in self.patterns.items()}
        set_fields(self, patterns=patterns)

    def __len__(self) -> int:
        return len(self.patterns)

    @cached_property
    def design(self) -> Design:
        return Design.of(self.patterns)

    def where(self, **levels: str) -> Study:
        """The samples with these names, as in ``study.where(group="healthy", site="foot")``."""
        return Study({key: pattern for key, pattern in self.patterns.items() if key._replace(**levels) == key})

    def map(self, function: Callable[[PointPattern], PointPattern]) -> Study:
        """Change every pattern, as in ``study.map(PointPattern.project)``."""
        return Study({key: function(pattern) for key, pattern in self.patterns.items()})

    def of_kind(self, kind: str) -> Study:
        """See `PointPattern.of_kind`."""
        return self.map(lambda pattern: pattern.of_kind(kind))


def individuals(keys: Iterable[Sample], paired: bool | None) -> list[str]:
    """The independent unit behind each key: its subject at any site and, if `paired`, in any group.

    A key with no subject is a unit of its own.
    """
    return [repr(("" if paired else key.group, spelling(key.subject)) if key.subject else key) for key in keys]


def shared_subjects(keys: Iterable[Sample]) -> list[str]:
    """The subjects' names that occur in several groups."""
    groups: dict[str, dict[str, str]] = {}
    for key in keys:
        if key.subject:
            groups.setdefault(spelling(key.subject), {})[key.group] = key.subject
    return [next(iter(names.values())) for names in groups.values() if len(names) > 1]


def check_pairing(keys: Iterable[Sample], paired: bool | None) -> list[str]:
    """Refuse a paired design with no pairs. If it is not said whether groups are `paired`, note names that recur."""
    shared = shared_subjects(keys)
    if paired and not shared:
        raise InputError("--paired needs subjects that have one name in several groups, and there are none")
    if paired is None and shared:
        return [
            f"Subject {listing(shared)} is named in several groups, and counts as a different subject in each. "
            "If it is the same, as before and after a treatment, add --paired."
        ]
    return []


def spelling(name: str) -> str:
    """What two names share if they differ only in case, spacing, unseen characters, Unicode form or a final stop."""
    seen = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name)))
    return seen.casefold().replace(" ", "").rstrip(".")
