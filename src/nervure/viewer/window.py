"""A review in a napari window."""

import napari
from qtpy.QtGui import QGuiApplication

from nervure.viewer.panel import ReviewPanel
from nervure.workflows.review import Review

WIDTH, HEIGHT = 1400, 860  # pixels


def open_review(review: Review, viewer: napari.Viewer | None = None) -> ReviewPanel:
    """Show a review in a viewer, by default a new one, and return its panel."""
    if viewer is None:
        viewer = napari.Viewer(title="nervure")
        # napari's first window is so small that its own panels and this one leave little of the image.
        room, (*_, width, height) = QGuiApplication.primaryScreen().availableGeometry(), viewer.window.geometry()
        viewer.window.resize(max(width, min(room.width(), WIDTH)), max(height, min(room.height(), HEIGHT)))
    dock, panel = viewer.window.add_plugin_dock_widget("nervure", "Review", tabify=True)
    assert isinstance(panel, ReviewPanel)
    dock.show()
    dock.raise_()
    panel.start(review)
    return panel


def run_review(review: Review) -> None:
    """Open a window, and return when it is closed."""
    panel = open_review(review)
    napari.run()
    del panel  # until here it keeps the viewer alive
