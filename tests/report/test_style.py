import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.artist import Artist
from PIL import Image

from nervure.report.style import panels, save_figure, styled


@styled()
def labelled():
    figure, axes = panels(2, 2)
    for panel in axes.flat:
        panel.plot([0, 1e4])
        panel.set(title="title", ylabel="two\nlines")
    return figure


@pytest.mark.parametrize("users_settings", [{}, {"figure.autolayout": True}, {"figure.constrained_layout.use": True}])
def test_a_figure_is_drawn_once_for_each_format_and_as_matplotlib_would(users_settings, tmp_path):
    class Counter(Artist):
        draws = 0

        def draw(self, renderer):
            self.draws += 1

    with styled():
        labelled().savefig(tmp_path / "plain.png")
    with mpl.rc_context(users_settings):
        figure = labelled()
        counter = figure.add_artist(Counter())
        save_figure(figure, tmp_path / "saved")
    assert counter.draws == 2
    with Image.open(tmp_path / "plain.png") as plain, Image.open(tmp_path / "saved.png") as saved:
        assert np.array_equal(plain, saved)
