"""Simulated series, and ways to hide values in any series. All work under `jit` and `vmap`."""

from jaxts.datasets._autoregressive import level_dependent_noise
from jaxts.datasets._gas_flow import gas_flow
from jaxts.datasets._hide import hide_blocks, hide_scattered
from jaxts.datasets._mackey_glass import mackey_glass
from jaxts.datasets._penicillin import PenicillinBatch, PenicillinFault, penicillin
from jaxts.datasets._visual_field import VisualFields, field_grid, visual_fields

__all__ = [
    "PenicillinBatch",
    "PenicillinFault",
    "VisualFields",
    "field_grid",
    "gas_flow",
    "hide_blocks",
    "hide_scattered",
    "level_dependent_noise",
    "mackey_glass",
    "penicillin",
    "visual_fields",
]
