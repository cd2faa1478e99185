import numpy as np
import pytest

import jaxts
from jaxts import kdbn
from tests.kdbn.support import hide

pytestmark = pytest.mark.xdist_group("kdbn-default")


@pytest.fixture(scope="module")
def stream(default, mackey_glass):
    return kdbn.start_stream(default, mackey_glass[:1000], 12)


def test_without_recalibration_it_is_forecast(default, mackey_glass):
    series = hide(mackey_glass[:1100], 0.2)
    stream, p = kdbn.run(kdbn.start_stream(default, series[:1000], 12, rate=0), series[1000:])
    np.testing.assert_allclose(
        p.mean[40], kdbn.forecast(default, series[:1040], 12).mean, atol=2e-4
    )
    np.testing.assert_allclose(
        stream.prediction.std, kdbn.forecast(default, series, 12).std, rtol=2e-3
    )


def test_chunks_and_single_updates_equal_one_pass(stream, mackey_glass):
    series = hide(mackey_glass[1000:1120], 0.2)
    whole, predictions = kdbn.run(stream, series)
    stream, _ = kdbn.run(stream, series[:100])
    for value in series[100:]:
        stream, prediction = kdbn.update(stream, value)
    np.testing.assert_allclose(prediction.mean, predictions.mean[-1], atol=2e-4)
    np.testing.assert_allclose(stream.widths.offset, whole.widths.offset, atol=1e-6)
    np.testing.assert_allclose(stream.prediction.mean, whole.prediction.mean, atol=2e-4)


def test_no_prediction_sees_its_own_row_or_later(stream, mackey_glass):
    series = mackey_glass[1000:1120]
    changed = np.where(np.arange(120) >= 60, series + 0.1, series)
    a, b = (kdbn.run(stream, s)[1].quantile(0.9) for s in (series, changed))
    np.testing.assert_array_equal(a[:61], b[:61])
    assert (a[61] != b[61]).any()


def test_it_resumes_from_a_file(stream, tmp_path):
    jaxts.save(tmp_path / "stream", stream)
    resumed, original = (kdbn.update(s, 1.0)[0] for s in (jaxts.load(tmp_path / "stream"), stream))
    np.testing.assert_array_equal(resumed.prediction.std, original.prediction.std)


def test_bad_values_are_refused(stream):
    for value, message in ((np.inf, "inf"), ("1.0", "text"), ([1.0, 2.0], "one number")):
        with pytest.raises(ValueError, match=message):
            kdbn.update(stream, value)
