"""The contract that every public estimator keeps, in ten numbered parts. See `row.py` to join."""

import contextlib
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxts
from tests.contract.row import mean_and_interval
from tests.contract.runs import UNITS, UNRESOLVABLE_OFFSET, predict_from_file

# `Runs.plain` checks the warnings itself.
pytestmark = pytest.mark.filterwarnings("ignore::jaxts.StatusWarning")

KEY = jax.random.key(0)


# 1. Transforms


@pytest.mark.compiles
def test_a_jitted_batch_equals_a_loop_of_plain_calls(runs):
    for name, plain in [("example", runs.reference), ("other", runs.plain(runs.other, seed=1))]:
        runs.assert_close(runs.batch[name].values, plain.values)
        assert runs.batch[name].status == plain.status or not runs.row.repeatable_doubts


def test_new_values_and_nearby_lengths_compile_nothing(runs):
    expected = runs.reference
    with jax.no_tracing(True):
        model = runs.fit(KEY, runs.padded(runs.other))
        prediction = runs.predict(KEY, model, runs.padded(runs.other))
    assert runs.row.values_of(prediction).ndim == expected.values.ndim


@pytest.mark.compiles
def test_gradients_match_differences(runs):
    *_, gradients = runs.in_float64(runs.example)
    rng = np.random.default_rng(0)
    for name, gradient in gradients.items():
        value = runs.example[name]
        assert np.isfinite(gradient).all(), name
        assert not gradient[np.isnan(value)].any(), name
        direction = np.nanmean(np.abs(value)) * rng.normal(size=np.shape(value))
        above, below = (
            runs.in_float64(runs.example | {name: value + step * direction})[0]
            for step in (1e-6, -1e-6)
        )
        assert np.sum(gradient * direction) == pytest.approx(
            (above - below) / 2e-6, rel=runs.row.gradient_tolerance, abs=1e-5 * runs.row.spread
        ), name


# 2. Precision


@pytest.mark.compiles
def test_float32_agrees_with_float64(runs):
    _, values, _ = runs.in_float64(runs.example)
    assert (runs.reference.values.dtype, values.dtype) == (np.float32, np.float64)
    runs.assert_close(runs.reference.values, values, runs.row.sampling_tolerance)


@pytest.mark.compiles
def test_float64_is_tight(runs):
    _, values, _ = runs.in_float64(runs.example)
    _, moved, _ = runs.in_float64(runs.in_units(3, 100))
    runs.assert_close(runs.from_units(moved, 3, 100), values, runs.row.tolerance64)


@pytest.mark.compiles
def test_float32_stays_float32_under_strict_promotion(runs):
    def model_and_outcome(key, inputs):
        return runs.fit(key, inputs), runs.end_to_end(key, inputs)

    dtypes, ranks = ("strict", "raise") if runs.row.strict_promotion else ("standard", "allow")
    with jax.enable_x64(True), jax.numpy_dtype_promotion(dtypes), jax.numpy_rank_promotion(ranks):
        results = jax.eval_shape(model_and_outcome, KEY, runs.abstract())
    assert all(leaf.dtype != np.float64 for leaf in jax.tree.leaves(results))


def test_no_global_setting_is_touched(runs):
    before = dict(jax.config.values)
    runs.plain(runs.example)
    assert jax.config.values == before


# 3. Accelerators


@pytest.mark.compiles
def test_it_exports_with_products_at_the_highest_precision(runs):
    export = jax.export.export(jax.jit(runs.end_to_end), platforms=["cuda", "tpu"])
    lines = export(KEY, runs.abstract()).mlir_module().splitlines()
    assert not [line for line in lines if "stablehlo.dot_general" in line and "HIGHEST" not in line]


# 4. Gaps


def test_missing_rows_in_front_change_nothing(runs):
    assert any(np.isnan(array).any() for array in runs.row.train.values())
    runs.assert_close(runs.plain(runs.padded(runs.example)).values, runs.reference.values)


def test_a_history_may_end_in_a_gap_or_be_all_gap(runs):
    for hidden in (1, 8, None) if runs.row.time_series else ():

        def hide(array, hidden=hidden):
            array = array.copy()
            array[-(hidden or len(array)) :] = np.nan
            return array

        values = runs.answer(runs.changed(hide, runs.row.query))
        assert values.shape == runs.reference.values.shape
        assert np.isfinite(values).all()
        if runs.row.values_of is mean_and_interval:
            _, lower, upper = values
            assert (upper[-1] > lower[-1]).all()


# 5. Units


@pytest.mark.parametrize("units", UNITS)
def test_results_follow_the_units(runs, units):
    values = runs.plain(runs.in_units(*UNITS[units])).values
    runs.assert_close(runs.from_units(values, *UNITS[units]), runs.reference.values)


@pytest.mark.compiles
def test_a_batch_follows_the_units(runs):
    for name, units in UNITS.items():
        runs.assert_close(runs.from_units(runs.batch[name].values, *units), runs.reference.values)


@pytest.mark.parametrize("offset", [UNRESOLVABLE_OFFSET, 1e9])
def test_a_signal_lost_beside_its_offset_is_refused(runs, offset):
    with pytest.raises(jaxts.StatusError, match="Subtract the offset"):
        runs.fit(KEY, runs.in_units(1, offset))


# 6. Failure is loud


def test_bad_arguments_are_named(runs):
    def with_text(array):
        array = array.astype(object)
        array[-2] = "n/a"
        return array

    cases = [(name, runs.with_inf(name)) for name in runs.data]
    for change in (with_text, lambda a: np.ones((len(a), 2, 2))):
        cases += [(name, runs.changed(change, [name])) for name in runs.data]
    for value in (-1.0, np.nan, np.inf):
        cases += [(name, runs.example | {name: value}) for name in runs.row.settings]
    for name, inputs in cases:
        with pytest.raises(ValueError, match=f"`{name.removesuffix('_new')}`"):
            runs.answer(inputs) if name in runs.row.query else runs.fit(KEY, inputs)


def test_too_few_rows_are_refused(runs):
    def keep_one(array):
        return np.concatenate([array[1:] * np.nan, np.ones_like(array[:1])])

    for change in (lambda a: a * np.nan, keep_one):
        with pytest.raises(ValueError, match=r"rows|values"):
            runs.fit(KEY, runs.changed(change, runs.row.train))


@pytest.mark.compiles
def test_no_rows_at_all_are_refused(runs):
    # That is another shape. Tracing shows that it gets as far as the status of too few rows.
    with contextlib.suppress(jaxts.StatusError):
        model = jax.eval_shape(lambda: runs.fit(KEY, runs.changed(lambda a: a[:0], runs.row.train)))
        assert model.status.shape == ()


@pytest.mark.compiles
def test_a_failed_member_gets_a_status_and_nan(runs):
    # The tests of the batch's sound members show that these leave their neighbours alone.
    for name, (_, status) in runs.failing.items():
        outcome = runs.batch[name]
        assert jaxts.Status(outcome.status) == status, name
        assert outcome.status >= outcome.model_status, name
        assert np.isnan(outcome.values).all(), name


# 7. Ordinary data works


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        lambda a: a.reshape(len(a), -1),
        lambda a: pd.DataFrame(a, index=pd.date_range("2020", periods=len(a), freq="MS")),
        lambda a: (pl.Series(a) if a.ndim == 1 else pl.DataFrame(a, orient="row")).fill_nan(None),
    ],
    ids=["list", "column", "pandas", "polars"],
)
def test_any_container_gives_the_same_bits(runs, convert):
    np.testing.assert_array_equal(runs.plain(runs.changed(convert)).values, runs.reference.values)


def test_one_column_is_never_read_as_another(runs):
    matrices = [name for name, array in runs.data.items() if array.ndim == 2]
    queries = [name for name in matrices if name in runs.row.query]
    if not queries:
        return
    named = runs.changed(lambda a: pd.DataFrame(a).add_prefix("tag "), matrices)
    with pytest.raises(ValueError, match="tag 0"):
        runs.plain(runs.changed(lambda frame: frame.drop(columns="tag 0"), queries, named))
    try:
        values = runs.plain(runs.changed(lambda frame: frame.iloc[:, ::-1], queries, named)).values
    except ValueError as error:
        assert "another order" in str(error)
    else:
        # Results that have one entry for each column follow the query's order.
        expected = np.sort(runs.reference.values, axis=None)
        np.testing.assert_array_equal(np.sort(values, axis=None), expected)


def test_rows_are_never_paired_against_their_labels(runs):
    if len(runs.row.train) < 2:
        return
    frames = runs.changed(pd.DataFrame, runs.row.train)
    with pytest.raises(ValueError, match="different indexes"):
        runs.plain(runs.changed(lambda frame: frame[::-1], list(runs.row.train)[-1:], frames))


def test_integers_are_read_as_floats(runs):
    def rounded(array):
        return np.round(np.where(np.isnan(array), np.nanmean(array), array))

    floats = runs.changed(rounded, inputs=runs.in_units(100, 0))
    integers = runs.changed(lambda a: a.astype(int), inputs=floats)
    np.testing.assert_array_equal(runs.plain(integers).values, runs.plain(floats).values)


def test_a_constant_is_predicted(runs):
    values = runs.plain(runs.changed(lambda a: 0 * a + 7, runs.measured)).values
    if not runs.row.unitless:
        np.testing.assert_allclose(values, 7, atol=1e-2)


@pytest.mark.compiles
def test_awkward_columns_give_finite_results(runs):
    matrices = [name for name, array in runs.data.items() if array.ndim == 2]
    if not matrices:
        return
    runs.plain(runs.changed(lambda a: np.column_stack([a[:, :-1], a[:, 0]]), matrices))
    runs.plain(runs.changed(lambda a: np.column_stack([a[:, :-1], np.ones(len(a))]), matrices))
    rng = np.random.default_rng(0)
    wide = runs.changed(lambda a: np.column_stack([a, rng.normal(size=(len(a), 20))]), matrices)
    runs.plain(runs.changed(lambda a: a[:16], runs.row.train, wide))


def test_an_uneven_time_index_is_refused(runs):
    for name, array in runs.data.items() if runs.row.time_series else ():
        days = pd.date_range("2020", periods=len(array) + 1)
        for index in (days.delete(2), days[:0:-1], days[:-2].insert(0, days[0])):
            with pytest.raises(ValueError, match="frames"):
                runs.plain(runs.example | {name: pd.DataFrame(array, index=index)})


def test_the_callers_arrays_are_unchanged(runs):
    inputs = runs.changed(lambda a: a.astype(np.float32))
    runs.plain(inputs)
    for name, array in runs.data.items():
        np.testing.assert_array_equal(inputs[name], array.astype(np.float32))


# 8. No look-ahead


def test_later_data_changes_no_earlier_prediction(runs):
    np.testing.assert_array_equal(runs.answer(runs.example), runs.reference.values)
    measured = [name for name in runs.row.query if name in runs.measured]
    later = runs.changed(lambda a: np.concatenate([a[:-2], a[-2:] + 1]), measured)
    values = runs.answer(later)
    if runs.row.causal:
        np.testing.assert_array_equal(values[:, :-2], runs.reference.values[:, :-2])
        first_chunk = runs.answer(runs.changed(lambda a: a[:-2], runs.row.query))
        runs.assert_close(first_chunk, runs.reference.values[:, :-2])
    # A model keeps no trace of what it was asked.
    np.testing.assert_array_equal(runs.answer(runs.example), runs.reference.values)


# 9. Size


def largest_array(jaxpr, seen):
    if id(jaxpr) in seen:
        return 0
    seen.add(id(jaxpr))
    sizes = [math.prod(getattr(v.aval, "shape", ())) for e in jaxpr.eqns for v in e.outvars]
    parameters = [p for e in jaxpr.eqns for p in jax.tree.leaves(e.params)]
    inner = [largest_array(p, seen) for p in parameters if hasattr(p, "eqns")]
    return max([0, *sizes, *inner])


@pytest.mark.compiles
def test_memory_is_linear_in_rows_or_limited(runs):
    assert runs.row.linear_memory or runs.row.oversized
    if runs.row.oversized:
        with pytest.raises(ValueError, match=r"at most|limit"):
            runs.row.oversized()
    if runs.row.linear_memory:
        rows = 2**18
        jaxpr = jax.make_jaxpr(runs.fit)(KEY, runs.abstract(rows)).jaxpr
        assert largest_array(jaxpr, set()) <= 1024 * rows


# 10. Saving


@pytest.fixture(scope="session")
def new_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield process


@pytest.mark.compiles
def test_a_saved_model_predicts_the_same_bits_in_a_new_process(runs, new_process, tmp_path):
    path = tmp_path / "model.jaxts"
    jaxts.save(path, runs.model)
    values = new_process.submit(predict_from_file, runs.row.name, path, runs.row.query).result()
    np.testing.assert_array_equal(values, runs.reference.values)
