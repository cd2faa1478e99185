import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import jaxts
from jaxts import plot, screening
from jaxts.screening import Kind, Verdict
from tests.screening.support import CHANNELS, NORMAL, fitted, plant, screen

pytestmark = pytest.mark.xdist_group("screening")

NAMES = ["_flow", r"$\no$", *(f"t{index}" for index in range(2, CHANNELS))]


@pytest.mark.parametrize(
    "frame",
    [lambda a: pd.DataFrame(a, columns=NAMES), lambda a: pl.DataFrame(a, NAMES, orient="row")],
    ids=["pandas", "polars"],
)
def test_columns_are_matched_by_name(frame, tmp_path):
    jaxts.save(tmp_path / "model", screening.fit(frame(NORMAL), manipulated="t5"))
    model = jaxts.load(tmp_path / "model")
    values = plant(100, 2)
    values[10, 2] = values[60, 5] = 9
    series = frame(values)
    turned = series[NAMES[3:] + NAMES[:3]]
    result = screen(turned, model)
    np.testing.assert_array_equal(np.roll(result.repaired, 3, 1), screen(series, model).repaired)
    assert result.verdict[60] == Verdict.PROCESS
    assert screening.Fault("t2", 11, 10, 11, Kind.SPIKE, 1, False) in screening.faults(result)
    assert np.isnan(screening.as_gaps(result, turned)[10, 11])
    assert np.isnan(screening.as_gaps(result, series)[10, 2])
    with pytest.raises(ValueError, match=r"absent: \['_flow'\]"):
        screen(series[NAMES[1:]], model)

    figure = plot.screening_chart(series, result, channels=NAMES[:3], figure=Figure())
    figure.savefig(io.BytesIO())  # Read as mathematics, a name would fail here.
    assert [ax.get_ylabel() for ax in figure.axes[1:]] == NAMES[:3]
    assert [10, 9] in figure.axes[3].lines[1].get_xydata().tolist()


def test_a_polars_time_column_is_the_index_and_not_a_channel():
    def timed(values):
        frame = pl.DataFrame(values, NAMES, orient="row")
        return frame.insert_column(0, pl.Series("day", np.arange(len(values)).astype("M8[D]")))

    model, values = screening.fit(timed(NORMAL), manipulated="t5"), plant(100, 2)
    assert model.names == tuple(NAMES)
    assert np.flatnonzero(model.manipulated).tolist() == [5]
    values[10, 2] = 9
    result = screen(timed(values), model)
    assert "t2" in [fault.channel for fault in screening.faults(result) if fault.start == 10]
    assert np.isnan(screening.as_gaps(result, timed(values))[10, 2])
    with pytest.raises(ValueError, match="not sorted"):
        screen(timed(values).reverse(), model)


def test_numbers_that_label_columns_are_not_read_as_positions():
    frame = pd.DataFrame(NORMAL, columns=range(1, CHANNELS + 1))
    assert list(np.flatnonzero(screening.fit(frame, manipulated=[1]).manipulated)) == [0]
    with pytest.raises(ValueError, match="`manipulated` has 0"):
        screening.fit(frame, manipulated=[0])


def test_gaps_replace_only_the_faulty_cells_of_a_copy():
    series = plant(100, 2)
    series[10, 2] = 9
    before = series.copy()
    result = screen(series)
    gappy = screening.as_gaps(result, series)
    np.testing.assert_array_equal(series, before)
    assert np.isnan(gappy[10, 2])
    np.testing.assert_array_equal(gappy, np.where(result.sensor_fault, np.nan, before))


def awkward(rows, seed):
    """Constant, duplicated, sample-and-hold, unrelated and empty columns."""
    values = plant(rows, seed)
    values[:, 0], values[:, 1], values[:, 5] = 7.1, values[:, 2], np.nan
    values[:, 3] = np.repeat(values[::20, 3], 20)
    values[:, 4] = np.random.default_rng(seed + 99).normal(size=rows)
    return values


def test_awkward_columns_raise_no_alarms_and_their_faults_are_found():
    model, series = screening.fit(awkward(1000, 1)), awkward(1000, 2)
    series[:, 5] = 1e9 * series[:, 6]
    assert screen(series, model).alarm.mean() < 0.02
    for row, column in enumerate([0, 1, 2, 4]):
        series[100 * (row + 1), column] += 8
    series[600:700, 3] = series[600, 3]
    result = screen(series, model)
    assert np.argwhere(result.sensor_fault[100:500:100]).tolist() == [
        [0, 0],
        [1, 1],
        [2, 2],
        [3, 4],
    ]
    assert result.ambiguous[100:500:100].tolist() == [True, False, False, True]
    np.testing.assert_allclose(
        result.repaired[[100, 200], [0, 1]], [7.1, series[200, 2]], atol=0.02
    )
    assert (result.kind[650:700, 3] == Kind.STUCK).mean() > 0.9
    assert not result.sensor_fault[:, 5].any()

    pca = screening.screen_pca(screening.fit_pca(awkward(1000, 1)), series)
    assert np.asarray(pca.alarm)[[100, 200, 300]].all()
    assert np.mean(pca.alarm) < 0.04


def test_a_lasting_change_that_nothing_can_confirm_is_flagged_but_kept():
    model, series = screening.fit(awkward(1000, 1)), awkward(1000, 2)
    series[100:200, 4] += 10
    series[400:450, 4] = -9999
    result = screen(series, model)
    assert result.sensor_fault[100:200, 4].mean() > 0.95
    assert result.ambiguous[100:200].mean() > 0.95
    np.testing.assert_array_equal(result.repaired[102:200, 4], np.float32(series[102:200, 4]))
    gaps = np.isnan(screening.as_gaps(result, series)[:, 4])
    assert not gaps[102:200].any()
    assert gaps[400:450].mean() > 0.95
    assert screen(series, model, repair_ambiguous=True).replaced[100:200, 4].mean() > 0.95


def test_twin_sensors_that_move_together_show_an_event():
    def twins(rows, seed):
        values = awkward(rows, seed)
        values[:, 6] = values[:, 4] + 0.5 * np.random.default_rng(seed + 7).normal(size=rows)
        return values

    series = twins(1000, 2)
    series[100:150, [4, 6]] += 30
    result = screen(series, screening.fit(twins(1000, 1)))
    assert (result.verdict[100:150] == Verdict.PROCESS).all()


def test_two_sensors_that_only_contradict_each_other_are_ambiguous():
    series = awkward(1000, 2)
    series[::50, 1] += 0.1
    result = screen(series, screening.fit(awkward(1000, 1)))
    assert result.alarm[::50].all()
    assert result.ambiguous[::50].mean() > 0.8


def test_wild_readings_blind_nothing():
    rows = NORMAL.copy()
    rows[[5, 300, 700], 0] = 3e38, 7e5, -9999
    model = screening.fit(rows)
    assert np.asarray(model.set_aside).tolist() == [3] + [0] * (CHANNELS - 1)
    np.testing.assert_allclose(model.redundancy, fitted().redundancy, atol=0.01)
    result = screen(rows, model)
    assert result.sensor_fault[[5, 300, 700]].sum(axis=0).tolist() == [3] + [0] * (CHANNELS - 1)
    np.testing.assert_allclose(result.repaired[:, 0], NORMAL[:, 0], atol=1.2)
    assert np.isfinite(result.score).all()


def test_a_loggers_sentinel_is_a_gap_in_training_and_a_sensor_fault_later():
    def logged(rows):
        # The sentinel is far from the first channel's readings, but not from the others'.
        return 1000 + rows * np.r_[1, np.full(CHANNELS - 1, 150)]

    normal, gappy, series = logged(NORMAL), logged(NORMAL), logged(plant(600, 2))
    normal[200:300, :8], gappy[200:300, :8], series[50:90, :8] = -200, np.nan, -200
    series[80:90, 8:] += 3000  # A real event, during the outage.
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        model = screening.fit(normal)
        result = screen(series, model)
    expected = screening.fit(gappy)
    np.testing.assert_array_equal(model.normal.precision, expected.normal.precision)
    np.testing.assert_array_equal(model.limits.run, expected.limits.run)
    assert np.isnan(screening.as_gaps(result, series)[50:90, :8]).all()
    assert (result.verdict[50:80] == Verdict.SENSOR).mean() > 0.9
    assert (result.verdict[80:90] == Verdict.PROCESS).all()
    assert not result.replaced[80:90, 8:].any()
    np.testing.assert_array_equal(result.alarm, result.score > 1)


def test_a_new_sentinel_is_a_sensor_fault_in_any_number_of_channels():
    series = plant(600, 2)
    series[50:60, :5] = series[300] = -9999
    series[400] = 5000 + np.arange(CHANNELS)
    result = screen(series)
    assert result.verdict[400] == Verdict.PROCESS
    assert result.replaced[series == -9999].all()
    assert np.std((result.repaired - plant(600, 2))[50:60, :5]) < 0.4


def test_a_negative_value_that_channels_share_is_a_sentinel_but_the_end_of_a_range_is_not():
    series = plant(600, 2)
    series[50:60, :5], series[400, :5], series[500, :5] = -200, 200, -100
    result = screen(series)
    assert (result.verdict[50:60] == Verdict.SENSOR).all() and result.replaced[50:60, :5].all()
    assert result.verdict[400] == result.verdict[500] == Verdict.PROCESS


@pytest.mark.exhaustive
def test_a_table_on_its_side_is_pointed_out():
    with pytest.warns(jaxts.StatusWarning, match="transpose"):
        screening.fit(NORMAL[:10])


def test_more_variables_than_rows():
    rows = np.full_like(NORMAL, np.nan)
    rows[-10:] = NORMAL[:10]
    with pytest.warns(jaxts.StatusWarning, match="alarm limits"):
        model = screening.fit(rows)
        series = plant(600, 2)
        series[7, 3] += 15
        result = screen(series, model)
    assert model.ridge > 0.01
    assert result.sensor_fault[7, 3]
    assert result.alarm.mean() < 0.05


def test_rows_without_values_get_no_verdict():
    series = plant(100, 2)
    series[40:50] = np.nan
    result = screen(series)
    assert (result.verdict[40:50] == Verdict.UNOBSERVED).all()
    assert np.isnan(result.repaired[40:50]).all()
    assert not result.alarm[40:50].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: screening.fit(NORMAL, false_alarm=99), "`false_alarm` must be .* at most"),
        (lambda: screening.fit(NORMAL, window=0.5), "`window` must be at least"),
        (lambda: screening.fit(NORMAL, manipulated=["valve"]), "no column"),
        (lambda: screening.fit(NORMAL, manipulated=[True, False]), "no column"),
        (lambda: screening.screen(fitted(), NORMAL[0]), r"shape \(1, 12\)"),
        (lambda: screening.screen(fitted(), NORMAL, state=fitted()), "`state`"),
        (lambda: screen(NORMAL, repair_ambiguous="no"), "True or False"),
        (lambda: screening.screen(NORMAL, fitted()), "`model` must come from"),
        (lambda: screening.as_gaps(screen(NORMAL), NORMAL[1:]), "was screened"),
        (lambda: screening.as_gaps(NORMAL, screen(NORMAL)), "`result` must come from"),
        (lambda: screening.calibrate(fitted(), NORMAL[:, 1:]), "`normal_rows` must have shape"),
        (lambda: screening.fit_pca(NORMAL, num_components=13), "`num_components`"),
        (lambda: screening.fit_map(NORMAL, shape=(1000, 1000)), "at most"),
        (lambda: screening.fit_repeats(NORMAL), "subjects, repeats, locations"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
