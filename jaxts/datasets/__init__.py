"""Simulated series, and ways to hide values in any series. All work under `jit` and `vmap`."""

from jaxts.datasets._autoregressive import level_dependent_noise
from jaxts.datasets._gas_flow import gas_flow
from jaxts.datasets._hide import hide_blocks, hide_scattered
from jaxts.datasets._mackey_glass import mackey_glass
from jaxts.datasets._networks import Regimes, planted_network, regime_switches, xor_network
from jaxts.datasets._penicillin import PenicillinBatch, PenicillinFault, penicillin
from jaxts.datasets._plants import (
    DriftingLog,
    HammersteinLog,
    MultimodeLog,
    drifting,
    hammerstein,
    multimode,
)
from jaxts.datasets._process_unit import ProcessUnit, process_unit
from jaxts.datasets._sensor_faults import Spoilt, inject_fault, inject_lapses, sensor_plant
from jaxts.datasets._switching_network import SwitchingNetwork, switching_network
from jaxts.datasets._visual_field import VisualFields, field_grid, visual_fields

__all__ = [
    "DriftingLog",
    "HammersteinLog",
    "MultimodeLog",
    "PenicillinBatch",
    "PenicillinFault",
    "ProcessUnit",
    "Regimes",
    "Spoilt",
    "SwitchingNetwork",
    "VisualFields",
    "drifting",
    "field_grid",
    "gas_flow",
    "hammerstein",
    "hide_blocks",
    "hide_scattered",
    "inject_fault",
    "inject_lapses",
    "level_dependent_noise",
    "mackey_glass",
    "multimode",
    "penicillin",
    "planted_network",
    "process_unit",
    "regime_switches",
    "sensor_plant",
    "switching_network",
    "visual_fields",
    "xor_network",
]
