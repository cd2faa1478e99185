"""Pictures of models and results. Needs Matplotlib, which the `plot` extra installs."""

from jaxts.plot._class_chart import class_chart
from jaxts.plot._fan_chart import fan_chart
from jaxts.plot._field_map import field_map
from jaxts.plot._lag_curves import lag_curves
from jaxts.plot._lagged_graph import lagged_graph
from jaxts.plot._map_path import map_path
from jaxts.plot._screening_chart import screening_chart
from jaxts.plot._sensor_chart import sensor_chart
from jaxts.plot._trends import diagnosis_chart, episode_chart, transition_chart

__all__ = [
    "class_chart",
    "diagnosis_chart",
    "episode_chart",
    "fan_chart",
    "field_map",
    "lag_curves",
    "lagged_graph",
    "map_path",
    "screening_chart",
    "sensor_chart",
    "transition_chart",
]
