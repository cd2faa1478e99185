"""Pictures of models and results. Needs Matplotlib, which the `plot` extra installs."""

from jaxts.plot._fan_chart import fan_chart
from jaxts.plot._field_map import field_map
from jaxts.plot._sensor_chart import sensor_chart

__all__ = ["fan_chart", "field_map", "sensor_chart"]
