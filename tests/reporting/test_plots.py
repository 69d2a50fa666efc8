from itertools import product

import pandas as pd

from ggmstudy.reporting.items import LinePlot
from ggmstudy.reporting.plots import draw_plot
from ggmstudy.reporting.style import assign_styles


def test_legend_of_thirty_long_labels_fits_above_the_panels():
    labels = {
        f"procedure{index}": f"A procedure with a very long label indeed, number {index}"
        for index in range(30)
    }
    points = pd.DataFrame(product(labels, "ab", range(3)), columns=["procedure", "panel", "x"])
    plot = LinePlot(points.assign(y=1.0, margin=0.1, ylabel="y"), xlabel="x")
    figure = draw_plot(plot, assign_styles(labels, []))
    figure.canvas.draw()

    (legend,) = figure.legends
    legend_box = legend.get_window_extent()
    assert len(legend.texts) == 30
    assert legend_box.x0 >= 0
    assert figure.bbox.contains(*legend_box.max)
    assert len(figure.axes) == 2
    for axes in figure.axes:
        assert axes.bbox.height > 2 * figure.dpi
        assert axes.bbox.y1 < legend_box.y0
