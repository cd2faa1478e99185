"""Pictures of models and results. Needs Matplotlib, which the `plot` extra installs."""

from jaxts.plot._fan_chart import fan_chart
from jaxts.plot._field_map import field_map
from jaxts.plot._lag_curves import lag_curves
from jaxts.plot._lagged_graph import lagged_graph

__all__ = ["fan_chart", "field_map", "lag_curves", "lagged_graph"]
