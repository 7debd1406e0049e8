"""What a check compares: the points of a study that a model describes, and their counterparts from that model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nervure.core.errors import InputError
from nervure.core.pattern import PointPattern
from nervure.core.study import Sample, Study
from nervure.models.fitting import FitOptions, estimate, groups_of
from nervure.models.observed import ObservedTrees, parent_points, points_of, rows_by_sample, tree_names
from nervure.models.planar import NeymanScott, PlanarModel, Poisson, TwoStep
from nervure.models.simulation import kept_points, markov_of, planar_of
from nervure.models.sources import UNMOVED, Observed, Scattered, Source
from nervure.models.spec import ModelSpec
from nervure.spatial.batch import Batch
from nervure.spatial.checking import Simulator, randomness


@dataclass(frozen=True, eq=False)
class Trial:
    """A study and the models that it is held against."""

    study: Study
    planar: ModelSpec | None
    depths: ModelSpec | None
    kind: str | None
    simulated_bases: bool

    def __post_init__(self) -> None:
        forks = isinstance(self._model, TwoStep) and self.kind == "first-branch" and self.depths is None
        if self._of_trees and self.kind not in (None, "end") and not forks:
            raise InputError(
                f"the {self._model.name} model does not describe points of kind {self.kind}; test the ends"
            )

    @property
    def _model(self) -> PlanarModel:
        return planar_of(self.planar) if self.planar else UNMOVED

    @property
    def _pooled_bases(self) -> PlanarModel:
        if self.planar is None or self.planar.bases is None:
            raise InputError(f"the {self._model.name} model has no model of bases; fit it, or use the observed bases")
        return self.planar.bases

    @property
    def _of_trees(self) -> bool:
        return self._model.own_intensity is None

    @property
    def is_randomness(self) -> bool:
        """Given the counts, a Poisson model has no parameter, and its test needs no correction."""
        return self.planar is not None and isinstance(self._model, Poisson) and self.depths is None

    @cached_property
    def _trees(self) -> ObservedTrees | None:
        """Where trees grow from observed parents, and the table says which ends are theirs."""
        if not self._of_trees or self.simulated_bases:
            return None
        named = any((tree_names(points_of(pattern)) != "").any() for pattern in self.study.patterns.values())
        return ObservedTrees.of(self.study) if named else None

    @cached_property
    def tested(self) -> Study:
        """The points tested. Those of trees whose parent is not in the table have no match in the simulations."""
        study = self.study.map(lambda pattern: points_of(pattern, self.kind))
        if self._trees is None:
            return study
        trees = self._trees
        rooted = ~np.isnan(trees.centres(self._model.stems_from)[:, 0])
        own = [trees.names[rows[rooted[rows]]] for rows in rows_by_sample(trees.samples, len(study))]
        pairs = zip(study.patterns.items(), own, strict=True)
        return Study({key: p.select(np.isin(tree_names(p), names[names != ""])) for (key, p), names in pairs})

    def sources(self, sweeps: int | None, rng: np.random.Generator) -> dict[str, Source]:
        """One for each group."""
        sources = {}
        # Trees from outside show that there are bases outside, which also turn the trees inside.
        hidden = self._trees is not None and bool((self._trees.sizes[~self._trees.has_base] > 0).any())
        for name, study in groups_of(self.study).items():
            patterns, planar = list(study.patterns.values()), self.planar and self.planar.for_group(name)
            model = planar_of(planar) if planar else UNMOVED
            parents: Scattered | Observed | None = None
            if planar is None:
                parents = kept_points(patterns, self.kind)
            elif self._of_trees and self.simulated_bases:
                parents = Scattered(planar.bases or self._pooled_bases)
            elif self._of_trees:
                parents = Observed(parent_points(patterns, model.stems_from), self._trees is None, hidden)
            depths = markov_of(self.depths.for_group(name)) if self.depths else None
            sources[name] = Source(model, parents, tuple(p.window for p in patterns), depths).settled(sweeps, rng)
        return sources

    def simulator(self, sources: dict[str, Source]) -> Simulator:
        if self.is_randomness:
            return randomness(self.tested)
        design, windows = self.study.design, [pattern.window for pattern in self.study.patterns.values()]
        members = [np.flatnonzero(design.group_of[design.subject_of] == group) for group in range(len(sources))]
        forks = self._of_trees and self.kind == "first-branch"
        if forks and windows[0].ndim == 3:
            raise InputError("first branching points have no model of depth; test them in the plane, with --project")
        fewest_ends = 2 if forks and ObservedTrees.of(self.study).singles_lack_forks else 1

        def simulate(replicates: int, rng: np.random.Generator) -> Batch:
            parts = []
            for source, samples in zip(sources.values(), members, strict=True):
                points, frames = source.forks(replicates, rng, fewest_ends) if forks else source.ends(replicates, rng)
                places = np.add.outer(len(windows) * np.arange(replicates), samples).ravel()
                parts.append((points, places[frames]))
            points, homes = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(homes, kind="stable")
            starts = np.searchsorted(homes[order], np.arange(replicates * len(windows) + 1))
            return Batch(points.take(order, axis=0), starts, windows)

        return simulate

    def replicate(self, sources: dict[str, Source], rng: np.random.Generator) -> Trial:
        """A simulated study, with the models fitted to it in the way that they were to the data."""
        patterns: dict[Sample, PointPattern] = {}
        for source, study in zip(sources.values(), groups_of(self.study).values(), strict=True):
            patterns |= dict(zip(study.patterns, source.patterns(rng), strict=True))
        study = Study({key: patterns[key] for key in self.study.patterns})
        planar, depths = (spec and _refitted(spec, study) for spec in (self.planar, self.depths))
        return Trial(study, planar, depths, self.kind if self._of_trees else None, self.simulated_bases)


def _refitted(spec: ModelSpec, study: Study) -> ModelSpec:
    if spec.groups:
        return ModelSpec(
            spec.model,
            spec.bases,
            groups={name: _refitted(spec.for_group(name), own) for name, own in groups_of(study).items()},
        )
    model = spec.model
    options = FitOptions(
        parents=model.parents if isinstance(model, NeymanScott) else None,
        direction="uniform" if isinstance(model, TwoStep) and not model.kappa else "away",
    )
    return ModelSpec(estimate(study, type(model), options, jackknifed=False).model, spec.bases)
