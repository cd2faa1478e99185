"""What every family shares: input checks, scaling, lag windows, status and predictions."""

from jaxts._core._chunks import in_chunks
from jaxts._core._gaussian import Gaussian, condition
from jaxts._core._hmm import chain_step, filter_chain
from jaxts._core._inputs import (
    Values,
    as_count,
    as_floats,
    as_matrix,
    as_positive,
    as_probability,
    as_series,
    as_vector,
    check_resolution,
    data_status,
    narrow,
    pad_front,
    padded_length,
    setting_status,
    take_rows,
)
from jaxts._core._prediction import (
    JohnsonPrediction,
    LocationScalePrediction,
    NormalPrediction,
    Prediction,
)
from jaxts._core._progress import progress_bar
from jaxts._core._scaling import Scaling, fit_scaling, masked_mean, safe_sqrt
from jaxts._core._status import (
    Status,
    StatusError,
    StatusWarning,
    flag,
    has_failed,
    judged,
    non_finite,
    report,
    void_if_failed,
    worst,
)
from jaxts._core._storable import STORABLE_CLASSES, storable
from jaxts._core._time_index import check_time_index, implied_step, time_column
from jaxts._core._transforms import (
    choose,
    compiled,
    compiled_for_one_use,
    compute_if,
    in_transform,
    is_traced,
)
from jaxts._core._wild import without_wild_values
from jaxts._core._windows import (
    as_sequence_id,
    interpolate,
    position_in_sequence,
    spread_rows,
    windows_ending_at,
)

__all__ = [
    "STORABLE_CLASSES",
    "Gaussian",
    "JohnsonPrediction",
    "LocationScalePrediction",
    "NormalPrediction",
    "Prediction",
    "Scaling",
    "Status",
    "StatusError",
    "StatusWarning",
    "Values",
    "as_count",
    "as_floats",
    "as_matrix",
    "as_positive",
    "as_probability",
    "as_sequence_id",
    "as_series",
    "as_vector",
    "chain_step",
    "check_resolution",
    "check_time_index",
    "choose",
    "compiled",
    "compiled_for_one_use",
    "compute_if",
    "condition",
    "data_status",
    "filter_chain",
    "fit_scaling",
    "flag",
    "has_failed",
    "implied_step",
    "in_chunks",
    "in_transform",
    "interpolate",
    "is_traced",
    "judged",
    "masked_mean",
    "narrow",
    "non_finite",
    "pad_front",
    "padded_length",
    "position_in_sequence",
    "progress_bar",
    "report",
    "safe_sqrt",
    "setting_status",
    "spread_rows",
    "storable",
    "take_rows",
    "time_column",
    "void_if_failed",
    "windows_ending_at",
    "without_wild_values",
    "worst",
]
