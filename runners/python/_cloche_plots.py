"""The back end that matplotlib uses here: `show()` sends the figures to the host."""

from __future__ import annotations

from typing import Any

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

import _cloche_display


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        _cloche_display.show(self.canvas.figure)


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager


def show(*args: Any, **kwargs: Any) -> None:
    _cloche_display.show_open_figures()
