"""New figures. Matplotlib is imported only when one is needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def new_figure(width: float = 9, height: float = 4.5) -> Figure:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need Matplotlib: pip install matplotlib") from error
    return plt.figure(figsize=(width, height), layout="constrained")


def new_axes() -> Axes:
    return new_figure().subplots()
