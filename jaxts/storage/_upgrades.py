"""Bringing the description in an older file up to the current format."""

from typing import Any

# By format version, the classes that gained fields in it, and the values that older models take.
_ADDED_FIELDS: dict[int, dict[str, dict[str, Any]]] = {
    2: {
        name: {"names": None}
        for name in (
            *("LinearModel", "LSSVR", "RVM", "kdbn.DefaultModel", "kdbn.PublishedModel"),
            *("var.DefaultModel", "var.HoltWintersModel", "var.LinearModel"),
        )
    },
    3: {
        "baselines.NearestNeighbours": {"sentinels": None},
        "dbn.Discretiser": {"sentinels": None},
        "dbn.Monitor": {"alarm_runs": None},
        "kdbn.DefaultModel": {"sentinels": None},
        "kdbn.PublishedModel": {"sentinels": None},
        "screening.Model": {"sentinels": None},
        "softsensor.Sensor": {"sentinels": None},
        "var.DefaultModel": {"sentinels": None},
    },
    4: {"var.DefaultModel": {"self_correcting": False}},
}


def upgraded(entry: dict[str, Any], version: int) -> dict[str, Any]:
    """One JSON object of a description that was written in `version`."""
    match entry:
        case {"kind": "module", "class": str(name), "fields": dict(fields)}:
            for later, classes in _ADDED_FIELDS.items():
                if later > version:
                    fields.update(classes.get(name, {}))
    return entry
