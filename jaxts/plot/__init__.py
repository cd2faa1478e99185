"""Pictures of models and results. Needs Matplotlib, which the `plot` extra installs."""

from jaxts.plot._fan_chart import fan_chart
from jaxts.plot._field_map import field_map
from jaxts.plot._trends import diagnosis_chart, episode_chart, transition_chart

__all__ = ["diagnosis_chart", "episode_chart", "fan_chart", "field_map", "transition_chart"]
