"""From pandas and Polars logs to the evenly spaced rows that models take, and results back."""

from jaxts.frames._grid import to_grid
from jaxts.frames._panel import Panel, to_panel
from jaxts.frames._regular import COMBINERS
from jaxts.frames._results import from_forecast, from_rows
from jaxts.frames._sweep_table import from_sweep

__all__ = ["COMBINERS", "Panel", "from_forecast", "from_rows", "from_sweep", "to_grid", "to_panel"]
