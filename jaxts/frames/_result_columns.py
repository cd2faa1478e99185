"""The named columns of each family's results."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxts._core import Prediction

Columns = dict[Any, np.ndarray]


def prediction_columns(prediction: Prediction, levels: Sequence[float]) -> Columns:
    columns = {"mean": prediction.mean, "std": prediction.std}
    for level in np.atleast_1d(levels):
        percent = f"{100 * level:g}"
        columns[f"lower_{percent}"], columns[f"upper_{percent}"] = prediction.interval(level)
    return {name: np.asarray(values) for name, values in columns.items()}


def record_columns(result: Any) -> Columns:
    """The fields of a result that have one value for each row."""
    if isinstance(result, Mapping):
        return {name: np.asarray(values) for name, values in result.items()}
    # Whoever only grids a log should not wait for these.
    from jaxts import dbn, fmdbn, screening, trends

    def fields(*names: str) -> Columns:
        return {name: np.asarray(getattr(result, name)) for name in names}

    match result:
        case fmdbn.Classification():
            return _class_columns(result.probabilities, result.classes)
        case dbn.Classification():
            return _class_columns(result.probabilities, result.labels)
        case screening.Result():
            verdict = {"verdict": member_names(result.verdict, screening.Verdict)}
            return fields("alarm") | verdict | fields("ambiguous", "score", "distance")
        case screening.PcaResult():
            return fields("alarm", "t2", "spe")
        case screening.Projection():
            row, column = np.moveaxis(np.asarray(result.position), -1, 0)
            return {"map_row": row, "map_column": column} | fields("error")
        case trends.Fit():
            return fields("fitted")
        case trends.Curve():
            return fields("value", "slope", "curvature")
        case trends.Diagnosis() | trends.Posterior():
            return record_columns(result.fit)
    raise ValueError(
        f"`result` is a {type(result).__name__}, which is not a table of rows. "
        "Pass one of its arrays, or a dictionary of several."
    )


def member_names(codes: Any, kind: type[enum.IntEnum]) -> np.ndarray:
    members = sorted(kind)
    names = np.array([member.name for member in members], object)
    return names[np.searchsorted(members, np.asarray(codes))]


def _class_columns(probabilities: Any, labels: Sequence[Any]) -> Columns:
    chances = np.moveaxis(np.asarray(probabilities), -1, 0)
    # Beside text, NumPy would turn numbers into text too.
    names = np.array(labels, object if any(isinstance(n, str) for n in labels) else None)
    predicted = names[chances.argmax(axis=0)]
    if (failed := np.isnan(chances[0])).any():
        predicted = np.where(failed, np.array(None), predicted)
    by_class = {f"probability_{label}": own for label, own in zip(labels, chances, strict=True)}
    return {"predicted": predicted, **by_class}
