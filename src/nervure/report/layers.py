"""What an overlay draws on an image. Positions are (x, y, z) in µm; those without z appear only from above."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nervure.core.arrays import Array, Floats
from nervure.core.forest import Forest
from nervure.core.image import Image
from nervure.morphometry.branches import in_soma
from nervure.report.colours import GREEN, KINDS, ORANGE, PURPLE, SKY, YELLOW

type Shape = Literal["circle", "square", "triangle", "diamond", "cross", "dot"]

# Those of the palette that show on both black and white, for the trees from the largest down.
TREE_COLOURS = (ORANGE, PURPLE, YELLOW, SKY, GREEN)
# Past this many tips, lines of the usual width would merge.
CROWDED_TIPS = 3000
_SHAPES: dict[str, Shape] = {"s": "square", "^": "triangle", "o": "circle", "x": "cross"}


@dataclass(frozen=True, eq=False)
class Lines:
    """Segments as an (m, 2, 2 or 3) array, with one colour or one for each. `width` is in pixels of the picture."""

    segments: Floats
    colour: str | Sequence[str] | Array
    label: str = ""
    width: float = 1.5

    @classmethod
    def through(
        cls, points: Floats, colour: str, label: str = "", *, closed: bool = False, width: float = 1.5
    ) -> Lines:
        path = np.concatenate([points, points[:1]]) if closed else np.asarray(points)
        return cls(np.stack([path[:-1], path[1:]], axis=1), colour, label, width)


@dataclass(frozen=True, eq=False)
class Marks:
    """Open symbols of radius `size` pixels at (n, 2 or 3) positions, each with an optional text."""

    positions: Floats
    colour: str
    shape: Shape = "circle"
    label: str = ""
    size: float = 4.0
    texts: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Tint:
    """A wash of colour over the non-zero voxels of `mask`, which may be coarser or smaller than the image."""

    mask: Image
    colour: str
    label: str = ""
    opacity: float = 0.3


type Layer = Lines | Marks | Tint


def forest_layers(forest: Forest, points: Mapping[str, Array] | None = None) -> list[Layer]:
    """A forest with a colour for each tree, its somata, and the rows of a points table marked by kind."""
    edges = forest.graph.edges
    ranks = np.argsort(np.argsort(-np.bincount(forest.trees, forest.steps), kind="stable"))
    colours = np.array(TREE_COLOURS)[ranks % len(TREE_COLOURS)]
    width = 1.5 if (forest.child_counts == 0).sum() < CROWDED_TIPS else 0.5
    layers: list[Layer] = [Lines(forest.positions[edges], colours[forest.trees[edges[:, 1]]], width=width)]
    turn = np.linspace(0, 2 * np.pi, 37)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    somata = forest.roots[in_soma(forest)[forest.roots]]
    outlines = forest.positions[somata, None, :2] + forest.radii[somata, None, None] * circle
    sides = np.stack([outlines[:, :-1], outlines[:, 1:]], axis=2).reshape(-1, 2, 2)
    layers.append(Lines(sides, KINDS["base"][0], width=1.0))
    if points is not None:
        positions = np.column_stack([points[key] for key in ("x_um", "y_um", "z_um") if key in points])
        # Marks shrink as they crowd, or they would hide the trace.
        size = float(np.clip(70 / np.sqrt(len(positions) + 1), 2, 4))
        for kind in ("branch", "end", "cut", "base"):
            colour, marker = KINDS[kind]
            chosen = positions[np.asarray(points["kind"]) == kind]
            colour = "#DDDDDD" if kind == "cut" else colour  # mid-grey vanishes on an image
            layers.append(Marks(chosen, colour, _SHAPES[marker], kind, size + (kind == "base")))
    return layers
