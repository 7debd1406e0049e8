"""A model with all that simulating it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nervure.core.errors import InputError, listing
from nervure.core.windows import Box
from nervure.models.base import Model
from nervure.models.markov import Markov
from nervure.models.planar import NOC, UCC, Matern, PlanarModel, Poisson, Thomas, TwoStep

MODELS: Mapping[str, type[Model]] = {kind.name: kind for kind in (Poisson, NOC, UCC, TwoStep, Thomas, Matern, Markov)}


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """What a model.json holds.

    Attributes
    ----------
    model : Model
    bases : Poisson, Thomas or Matern, optional
        A model of the points from which the trees grow.
    windows : sequence of Box
        The distinct windows of the samples that were fitted.
    groups : mapping of name to ModelSpec
        The groups' own models, if they were fitted apart. `model` is then the fit to all groups together.
    kind : str, optional
        The kind of point that was fitted, if one was chosen. A check tests the same kind.
    """

    model: Model
    bases: PlanarModel | None = None
    windows: Sequence[Box] = ()
    groups: Mapping[str, ModelSpec] = field(default_factory=dict)
    kind: str | None = None

    def __post_init__(self) -> None:
        if self.bases is not None:
            require_scatter(self.bases)

    @classmethod
    def of(cls, model: Model | ModelSpec) -> ModelSpec:
        if not isinstance(model, Model | ModelSpec):
            raise InputError(f"expected a model or the result of a fit, not a {type(model).__name__}")
        return model if isinstance(model, ModelSpec) else ModelSpec(model)

    @property
    def parameters(self) -> dict[str, float]:
        return self.model.parameters

    def for_group(self, name: str) -> ModelSpec:
        if self.groups and name not in self.groups:
            raise InputError(
                f"the {self.model.name} model was fitted to the groups {listing(self.groups)}, and not to {name!r}; "
                "fit it to these points, or without --by group"
            )
        return self.groups.get(name, self)


def require_scatter(model: Model) -> PlanarModel:
    """Refuse, as a model of base points, one that needs base points itself."""
    if not isinstance(model, PlanarModel) or model.own_intensity is None:
        raise InputError(f"base points come from a poisson, thomas or matern model with no parents, not {model.name}")
    return model


def model_kind(name: object) -> type[Model]:
    key = str(name).strip().lower().replace("é", "e").replace("_", "-")
    if key not in MODELS:
        raise InputError(f"there is no model {name!r:.40}; choose from {listing(MODELS)}")
    return MODELS[key]
