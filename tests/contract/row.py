"""How an estimator joins the contract battery.

Add a `Row` to the list `ROWS` in `tests/contract/rows_<family>.py`; such files are found
automatically. A row costs three compilations (plain, batched, float64), so keep it small:

    Row(
        "kdbn.fit_published",
        fit=lambda key, series, width: kdbn.fit_published(series, order=4, width=width),
        predict=lambda key, model, history: kdbn.forecast(model, history, 3),
        train={"series": example_series(200)},
        query={"history": example_series(20, seed=1)},
        settings={"width": Setting(2.0, power=1)},
    )

Run one row with `pytest tests/contract --exhaustive -k kdbn.fit_published`.
"""

import dataclasses
import functools
import importlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxts

# The battery puts this many missing rows in front of the data and expects no new compilation,
# so an example should be at least this much shorter than the length that it is padded to.
PADDING = 4


def mean_and_interval(prediction: jaxts.Prediction) -> jax.Array:
    return jnp.stack([prediction.mean, *prediction.interval(0.9)])


@dataclasses.dataclass(frozen=True)
class Setting:
    """A positive real setting, which goes as the data's scale to the `power` (1 for a width)."""

    value: float
    power: int = 0


@dataclasses.dataclass(frozen=True)
class Row:
    """One estimator. Data and settings are passed under the names that its errors must mention.

    A query whose argument shares a name with training data takes the suffix `_new`.

    Tolerances are in standard deviations of the target, the last entry of `train`, or absolute
    if the row is `unitless`.
    """

    name: str
    # (key, **train, **settings) -> model
    fit: Callable[..., Any]
    # (key, model, **query) -> a result with a `status`
    predict: Callable[..., Any]
    # Arrays of shape (rows,) or (rows, variables). The training data must have gaps.
    train: Mapping[str, np.ndarray]
    query: Mapping[str, np.ndarray]
    settings: Mapping[str, Setting] = dataclasses.field(default_factory=dict)
    # result -> the floats to compare, of shape (any, rows, ...)
    values_of: Callable[[Any], jax.Array] = mean_and_interval
    # True if those are probabilities or scores, which a change of units leaves alone.
    unitless: bool = False
    # The names of data that holds class codes, as floats with NaN. No test changes their units.
    labels: Collection[str] = ()
    # False for a regressor, whose rows are not time steps.
    time_series: bool = True
    # True if there is one prediction per query row, which no later row may affect.
    causal: bool = False
    # The names of the data and settings in which predictions are differentiable; None for all.
    smooth_in: Collection[str] | None = None
    # Between float32 runs that differ only in rounding.
    tolerance: float = 2e-3
    # The same between float64 runs.
    tolerance64: float = 1e-7
    # Between float32 and float64, which draw different numbers from one key. None: `tolerance`.
    sampling_tolerance: float | None = None
    # False for Markov chains, whose diagnostics differ between runs as two samples' do.
    repeatable_doubts: bool = True
    # Relative, against central differences in float64.
    gradient_tolerance: float = 1e-3
    # False if it runs through a library, such as NumPyro, that relies on implicit promotion.
    strict_promotion: bool = True
    # False if the method needs memory quadratic in rows. It must then have a limit.
    linear_memory: bool = True
    # A call past the estimator's documented size limit.
    oversized: Callable[[], Any] | None = None
    # True for a variant of another row's method. The tests that compile or trace it anew
    # (transforms, float64, export) then run only with `--exhaustive`.
    variant: bool = False
    # Tests that cannot apply, by function name, each with its reason.
    waived: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def spread(self) -> float:
        measured = [array for name, array in self.train.items() if name not in self.labels]
        return float(np.nanstd(measured[-1]))

    def param(self, *values: Any, id: str | None = None) -> Any:
        """Test parameters that run in the process that holds this family's compilations."""
        family = pytest.mark.xdist_group(self.name.partition(".")[0])
        return pytest.param(*values, id=id or self.name, marks=family)


@functools.cache
def all_rows() -> dict[str, Row]:
    files = sorted(Path(__file__).parent.glob("rows_*.py"))
    modules = [importlib.import_module(f"tests.contract.{file.stem}") for file in files]
    rows = [row for module in modules for row in module.ROWS]
    assert len({row.name for row in rows}) == len(rows), "Two rows share a name."
    return {row.name: row for row in rows}


def example_series(length: int, seed: int = 0) -> np.ndarray:
    """A noisy, lopsided oscillation with scattered gaps."""
    rng = np.random.default_rng(seed)
    phase = 0.55 * np.arange(length) + rng.uniform(0, 6)
    series = 2 + np.sin(phase) + 0.3 * np.cos(2 * phase) + 0.1 * rng.normal(size=length)
    series[length - 3 :: -23] = np.nan
    return series


def example_regression(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Three inputs and a smooth, noisy target that has gaps."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    y = 2 + np.sin(x[:, 0]) + 0.5 * x[:, 1] + 0.1 * rng.normal(size=rows)
    y[5::23] = np.nan
    return x, y
