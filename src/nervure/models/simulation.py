"""Simulation of planar models in windows, with or without depths."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nervure.core.arrays import Rng
from nervure.core.errors import InputError
from nervure.core.memory import require_memory
from nervure.core.pattern import PointPattern
from nervure.core.study import Sample, Study
from nervure.core.windows import Box, Window
from nervure.models.base import Model
from nervure.models.heights import over_junction
from nervure.models.markov import Convergence, Markov
from nervure.models.observed import parent_points, points_of
from nervure.models.planar import PlanarModel, Poisson
from nervure.models.sources import UNMOVED, Observed, Scattered, Source
from nervure.models.spec import ModelSpec, require_scatter

log = logging.getLogger(__name__)

# For a model typed with nothing but its parameters: the window of Konstantinou's skin samples, with illustrative
# numbers of trees and of ends in it.
DEFAULT_WINDOW = Box((0, 0, 0), (320, 432, 50))
DEFAULT_BASES = Poisson(30 / (320 * 432))
DEFAULT_ENDS = Poisson(100 / (320 * 432))
BYTES_PER_SAMPLE = 5000


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated samples, with the diagnostic of the depth sampler for each group that used it."""

    study: Study
    convergence: dict[str, Convergence]


def simulate(
    *models: Model | ModelSpec,
    window: Window | None = None,
    bases: Model | ModelSpec | PointPattern | None = None,
    sweeps: int | None = None,
    rng: Rng = None,
) -> PointPattern:
    """Simulate one sample. The arguments are those of `simulate_study`; of a fit by group, the pooled model is used."""
    specs = [replace(ModelSpec.of(model), groups={}) for model in models]
    given = Study({Sample(): bases}) if isinstance(bases, PointPattern) else bases
    study = simulate_study(*specs, window=window, bases=given, sweeps=sweeps, rng=rng).study
    return next(iter(study.patterns.values()))


def simulate_study(
    *models: Model | ModelSpec,
    samples: int = 1,
    subjects: int | None = None,
    window: Window | None = None,
    bases: Model | ModelSpec | Study | None = None,
    sweeps: int | None = None,
    rng: Rng = None,
) -> Simulation:
    """Simulate a stationary process and cut it to windows, so that trees also reach in from outside.

    Parameters
    ----------
    *models
        A planar model, a `Markov` model of depths, or one of each; also as returned by `fit` or `read_model`.
    samples, subjects : int
        The samples of each subject, and the subjects of each group. With observed `bases`, `samples` is the number
        of simulations of each observed sample.
    window : Box or Polygon, optional
        By default those that the model was fitted in. In a 3D window with no `Markov` model, depths are uniform.
    bases : model or Study, optional
        A Poisson, Thomas or Matérn model of the base points, or observed samples whose base points and windows are
        kept. A `Markov` model alone keeps their ends' planar positions. By default the fit's model of bases.
    sweeps : int, optional
        Of the depth sampler; by default as many as its diagnostic asks for.
    """
    rng = np.random.default_rng(rng)
    planar, depths = split_models(models)
    if samples < 1 or (subjects is not None and subjects < 1):
        raise InputError("the numbers of samples and subjects must be at least 1")
    count = samples * (len(bases) if isinstance(bases, Study) else subjects or 1)
    require_memory(BYTES_PER_SAMPLE * count, f"simulating {count:,} samples", "ask for fewer")
    specs = [spec for spec in (planar, depths) if spec]
    if planar and bases is not None and planar_of(planar).own_intensity is not None:
        raise InputError(f"this {planar.model.name} model scatters its own points, and takes no bases")
    if isinstance(bases, Study):
        if subjects is not None or window is not None:
            raise InputError("observed bases bring their own subjects and windows; leave those options out")
        plans = _observed_plans(over_junction(bases, specs[-1].kind), samples, flat=not depths)
    else:
        plans = _fresh_plans(specs, samples, subjects, window, flat=not depths)
    patterns: dict[Sample, PointPattern] = {}
    convergence: dict[str, Convergence] = {}
    for group, plan in plans.items():
        own, given = [spec.for_group(group) for spec in specs], list(plan.values())
        model = planar_of(own[0]) if planar else UNMOVED
        parents: Scattered | Observed | None = None
        if isinstance(bases, Study):
            parents = (
                Observed(parent_points(given, model.stems_from), True) if planar else kept_points(given, own[0].kind)
            )
        elif not planar or model.own_intensity is None:
            parents = Scattered(_bases_for(specs[0], bases, group))
        markov = markov_of(own[-1]) if depths else None
        source = Source(model, parents, tuple(pattern.window for pattern in given), markov).settled(sweeps, rng)
        convergence |= {group: source.convergence} if source.convergence else {}
        patterns |= dict(zip(plan, source.patterns(rng), strict=True))
    return Simulation(Study(patterns), convergence)


def kept_points(patterns: Sequence[PointPattern], kind: str | None) -> Observed:
    """The planar positions that a model of depths alone keeps."""
    return Observed([points_of(pattern, kind).points[:, :2] for pattern in patterns])


def split_models(models: Sequence[Model | ModelSpec]) -> tuple[ModelSpec | None, ModelSpec | None]:
    """The planar model and the model of depths."""
    specs = {isinstance(spec.model, Markov): spec for spec in map(ModelSpec.of, models)}
    if not models or len(specs) < len(models):
        raise InputError("give one planar model, one markov model, or one of each")
    return specs.get(False), specs.get(True)


def planar_of(spec: ModelSpec) -> PlanarModel:
    assert isinstance(spec.model, PlanarModel)
    return spec.model


def markov_of(spec: ModelSpec) -> Markov:
    assert isinstance(spec.model, Markov)
    return spec.model


def _fresh_plans(
    specs: Sequence[ModelSpec], samples: int, subjects: int | None, window: Window | None, flat: bool
) -> dict[str, dict[Sample, PointPattern]]:
    """For each group, an empty pattern in the window of each sample to be simulated."""
    plans = {}
    if window is None and not any(spec.windows for spec in specs):
        log.warning("The model names no window, so it is 320 × 432%s µm; --window sets one.", "" if flat else " × 50")
    for group in next((spec.groups for spec in specs if spec.groups), None) or [""]:
        stored = [own for spec in specs if (own := spec.for_group(group).windows or spec.windows)]
        boxes = stored[-1] if stored else [DEFAULT_WINDOW]
        windows: list[Window] = [window] if window else [box.project() if flat else box for box in boxes]
        names = [""] if subjects is None else _numbered(f"{group}-" if group else "subject-", subjects)
        keys = [(name, "", sample) for name in names for sample in _numbered("sample-", samples)]
        plans[group] = {
            Sample(group, *key): PointPattern(np.empty(0), windows[i % len(windows)]) for i, key in enumerate(keys)
        }
    return plans


def _observed_plans(study: Study, samples: int, flat: bool) -> dict[str, dict[Sample, PointPattern]]:
    design, plans = study.design, dict[str, dict[Sample, PointPattern]]()
    names = design.names("group")
    for (key, pattern), group in zip(study.patterns.items(), design.group_of[design.subject_of], strict=True):
        for name in _numbered(f"{key.sample or 'sample'}-", samples) if samples > 1 else [key.sample]:
            plans.setdefault(names[group], {})[key._replace(sample=name)] = pattern.project() if flat else pattern
    return plans


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)]


def _bases_for(spec: ModelSpec, given: Model | ModelSpec | None, group: str) -> PlanarModel:
    if given is not None:
        other = ModelSpec.of(given)
        return require_scatter(other.groups.get(group, other).model)
    if stored := spec.for_group(group).bases or spec.bases:
        return stored
    default = DEFAULT_ENDS if isinstance(spec.model, Markov) else DEFAULT_BASES
    if group == next(iter(spec.groups), group):  # once is enough
        log.warning(
            "The %s model does not say how many points it starts from, so they are Poisson with %.0f per mm²; "
            "--bases or --base-intensity sets them.",
            spec.model.name,
            1e6 * default.intensity,
        )
    return default
