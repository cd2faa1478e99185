"""The few expensive runs of a row, which all its contract tests share."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxts
from tests.contract.row import PADDING, Row, all_rows

Inputs = dict[str, Any]

# Scales, and offsets in standard deviations of the target.
UNITS = {"tiny": (1e-6, 0), "huge": (1e6, 0), "offset": (1, 100)}
UNRESOLVABLE_OFFSET = 1e6

# These programs run briefly on little data, so tuning their machine code would cost more than it
# saves. Plain calls are compiled as a user's are.
quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


class Outcome(NamedTuple):
    values: Any  # By default the mean and both ends of an interval, stacked.
    status: Any
    model_status: Any


def predict_from_file(name: str, path: Any, query: Inputs) -> np.ndarray:
    """What a saved model of the named row predicts."""
    row = all_rows()[name]
    with warnings.catch_warnings(action="ignore", category=jaxts.StatusWarning):
        return np.asarray(row.values_of(row.predict(jax.random.key(0), jaxts.load(path), **query)))


class Runs:
    def __init__(self, row: Row) -> None:
        self.row = row
        self.data = {**row.train, **row.query}
        self.measured = [name for name in self.data if name not in row.labels]
        self.example = self.data | {name: s.value for name, s in row.settings.items()}

    def changed(self, change: Callable, names: Any = None, inputs: Inputs | None = None) -> Inputs:
        """The inputs with `change` applied to the named ones, by default to all the data."""
        inputs = self.example if inputs is None else inputs
        return inputs | {n: change(inputs[n]) for n in (self.data if names is None else names)}

    def in_units(self, scale: float, offset: float) -> Inputs:
        settings = {name: s.value * scale**s.power for name, s in self.row.settings.items()}
        shift = offset * self.row.spread
        return self.changed(lambda a: scale * (a + shift), self.measured) | settings

    def from_units(self, values: Any, scale: float, offset: float) -> np.ndarray:
        values = np.asarray(values, float)
        return values if self.row.unitless else values / scale - offset * self.row.spread

    def padded(self, inputs: Inputs) -> Inputs:
        def pad(array):
            return np.concatenate([np.full((PADDING, *array.shape[1:]), np.nan), array])

        return self.changed(pad, None if self.row.time_series else self.row.train, inputs)

    def with_inf(self, name: str) -> Inputs:
        spoilt = self.example[name].copy()
        spoilt[-2] = np.inf
        return self.example | {name: spoilt}

    @functools.cached_property
    def other(self) -> Inputs:
        """The example with other values, another gap and other settings."""
        rng = np.random.default_rng(0)
        inputs = self.changed(np.copy)
        for name in self.measured:
            inputs[name] += 0.1 * np.nanstd(inputs[name]) * rng.normal(size=inputs[name].shape)
        for name in self.row.train:
            inputs[name][len(inputs[name]) // 2] = np.nan
        return self.changed(lambda value: 1.3 * value, self.row.settings, inputs)

    @functools.cached_property
    def failing(self) -> dict[str, tuple[Inputs, jaxts.Status]]:
        """Inputs of the example's shapes that must fail, and how."""
        status = jaxts.Status
        failing = {f"inf in {n}": (self.with_inf(n), status.INFINITE_INPUT) for n in self.data}
        failing["no rows"] = self.changed(lambda a: a * np.nan, self.row.train), status.TOO_FEW_ROWS
        failing["lost precision"] = self.in_units(1, UNRESOLVABLE_OFFSET), status.LOST_PRECISION
        for name in self.row.settings:
            failing[f"negative {name}"] = self.changed(np.negative, [name]), status.BAD_SETTING
        return failing

    def fit(self, key: jax.Array, inputs: Inputs) -> Any:
        return self.row.fit(key, **{n: inputs[n] for n in (*self.row.train, *self.row.settings)})

    def predict(self, key: jax.Array, model: Any, inputs: Inputs) -> Any:
        return self.row.predict(key, model, **{name: inputs[name] for name in self.row.query})

    def end_to_end(self, key: jax.Array, inputs: Inputs) -> Outcome:
        model = self.fit(key, inputs)
        prediction = self.predict(key, model, inputs)
        return Outcome(self.row.values_of(prediction), prediction.status, model.status)

    def plain(self, inputs: Inputs, seed: int = 0) -> Outcome:
        """A plain call, which must warn exactly when its status is doubtful."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            outcome = jax.device_get(self.end_to_end(jax.random.key(seed), inputs))
        warned = any(warning.category is jaxts.StatusWarning for warning in caught)
        assert warned == (outcome.status != jaxts.Status.OK)
        assert outcome.status >= outcome.model_status
        assert np.isfinite(outcome.values).all()
        return outcome

    @functools.cached_property
    def reference(self) -> Outcome:
        return self.plain(self.example)

    @functools.cached_property
    def model(self) -> Any:
        return self.fit(jax.random.key(0), self.example)

    def answer(self, inputs: Inputs) -> np.ndarray:
        """What the example's model predicts for another query."""
        return np.asarray(self.row.values_of(self.predict(jax.random.key(0), self.model, inputs)))

    @functools.cached_property
    def batch(self) -> dict[str, Outcome]:
        """One `jit` of one `vmap`, over sound and failing members, all with missing rows first."""
        members = {"example": self.example, "other": self.other}
        members |= {name: self.in_units(*units) for name, units in UNITS.items()}
        members |= {name: inputs for name, (inputs, _) in self.failing.items()}
        keys = jnp.stack([jax.random.key(int(name == "other")) for name in members])
        stacked = jax.tree.map(lambda *a: np.stack(a), *map(self.padded, members.values()))
        outcomes = jax.device_get(quick_jit(jax.vmap(self.end_to_end))(keys, stacked))
        return {name: Outcome(*(a[i] for a in outcomes)) for i, name in enumerate(members)}

    @functools.cached_property
    def smooth_names(self) -> list[str]:
        return list(self.example if self.row.smooth_in is None else self.row.smooth_in)

    @functools.cached_property
    def _differentiated(self) -> Callable:
        def total(smooth, inputs):
            values = self.end_to_end(jax.random.key(0), inputs | smooth).values
            weights = np.random.default_rng(0).uniform(0.5, 1.5, values.shape)
            return jnp.sum(weights * values), values

        return quick_jit(jax.value_and_grad(total, has_aux=True))

    def in_float64(self, inputs: Inputs) -> tuple[float, np.ndarray, Inputs]:
        """A weighted total of the predicted values, the values, and the total's gradients."""
        with jax.enable_x64(True):
            inputs = {name: np.asarray(value, float) for name, value in inputs.items()}
            smooth = {name: inputs[name] for name in self.smooth_names}
            (total, values), gradients = jax.device_get(self._differentiated(smooth, inputs))
        return total, values, gradients

    def abstract(self, train_rows: int | None = None) -> Inputs:
        """The example's shapes in float32, for tracing without compiling."""
        shapes = {name: np.shape(value) for name, value in self.example.items()}
        if train_rows:
            shapes |= {name: (train_rows, *shapes[name][1:]) for name in self.row.train}
        return {name: jax.ShapeDtypeStruct(shape, np.float32) for name, shape in shapes.items()}

    def assert_close(self, values: Any, expected: Any, tolerance: float | None = None) -> None:
        """Compare predicted values, leaving out any that belong to padding."""
        values = np.asarray(values)[:, -expected.shape[1] :]
        unit = 1 if self.row.unitless else self.row.spread
        limit = unit * (self.row.tolerance if tolerance is None else tolerance)
        np.testing.assert_allclose(values, expected, rtol=0, atol=limit, equal_nan=False)
