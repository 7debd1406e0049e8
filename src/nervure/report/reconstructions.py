"""Figures of a reconstructed network."""

import numpy as np
from matplotlib.figure import Figure

from nervure.core.image import Image
from nervure.models.reconstruction import TOLERANCE, Reconstruction
from nervure.report.colours import BAND, BLUE, INK, VERMILION
from nervure.report.dispatch import draw
from nervure.report.style import panels, styled

LABELS = ("Mean degree", "Mean angle (°)", "Mean branch length (µm)")
SHOWN_PERCENTILES = (0.5, 99.8)


@draw.register
@styled()
def draw_reconstruction(result: Reconstruction) -> Figure:
    """The three means in each round, against their targets, with a dot at the round whose graph was kept."""
    figure, axes = panels(1, 3, size=(2.8, 2.4))
    rounds = np.arange(1, len(result.history) + 1)
    for ax, label, means, target, kept in zip(
        axes.flat, LABELS, result.history.T, result.targets, result.measured, strict=True
    ):
        ax.axhspan(target * (1 - TOLERANCE), target * (1 + TOLERANCE), color=BAND, label=f"Target ± {TOLERANCE:.0%}")
        ax.axhline(target, color=INK, lw=0.6)
        ax.plot(rounds, means, color=BLUE, label="Sampled")
        ax.plot(result.kept_round, kept, "o", color=VERMILION, ms=4, label=f"Kept: round {result.kept_round}")
        ax.set(xlabel="Round", ylabel=label, title=f"{kept:.4g}, for a target of {target:.4g}")
    axes[0, 0].legend(loc="lower right")
    figure.suptitle("Targets reached" if result.reached else "Targets not reached")
    return figure


@styled()
def draw_projections(rendered: Image, real: Image | None = None) -> Figure:
    """Maximum projections of the rendered network and of a real image, side by side at one scale."""
    images = {"Reconstruction": rendered} | ({"Real image": real} if real is not None else {})
    flat = {name: image.project() for name, image in images.items()}
    sides = np.array([np.multiply(image.pixels.shape[::-1], image.voxel_size[:2]) for image in flat.values()])
    width, height = sides.max(axis=0)
    figure, axes = panels(1, len(flat), size=(0.6 + 4 * min(width / height, 1.5), 0.6 + 4 * min(height / width, 1)))
    for ax, (name, image), (x, y) in zip(axes.flat, flat.items(), sides, strict=True):
        low, high = np.percentile(image.pixels, SHOWN_PERCENTILES)
        ax.imshow(image.pixels, cmap="gray", vmin=low, vmax=max(high, low + 1e-9), extent=(0, x, y, 0))
        ax.set(xlim=(0, width), ylim=(height, 0), xlabel="x (µm)", ylabel="y (µm)", title=name)
    return figure
