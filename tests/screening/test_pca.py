import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA

from jaxts import screening
from tests.screening.support import NORMAL, plant

pytestmark = pytest.mark.xdist_group("screening")


def test_statistics_and_formulas_match_scikit_learn_and_scipy():
    series = plant(600, 2)
    normal, unseen = ((a - NORMAL.mean(0)) / NORMAL.std(0, ddof=1) for a in (NORMAL, series))
    oracle, dropped = PCA(3).fit(normal), PCA().fit(normal).explained_variance_[3:]
    model = screening.fit_pca(NORMAL, num_components=3, false_alarm=0.02, limits="formula")
    result, scores = screening.screen_pca(model, series), oracle.transform(unseen)
    t2 = np.sum(scores**2 / oracle.explained_variance_, axis=1)
    np.testing.assert_allclose(result.t2, t2, rtol=2e-4)
    spe = np.sum((unseen - oracle.inverse_transform(scores)) ** 2, axis=1)
    np.testing.assert_allclose(result.spe, spe, rtol=2e-4)

    t2_limit = 3 * (1000**2 - 1) / (1000 * 997) * stats.f.ppf(0.99, 3, 997)
    t1, t2, t3 = (np.sum(dropped**power) for power in (1, 2, 3))
    h = 1 - 2 * t1 * t3 / (3 * t2**2)
    base = stats.norm.ppf(0.99) * np.sqrt(2 * t2 * h**2) / t1 + 1 + t2 * h * (h - 1) / t1**2
    np.testing.assert_allclose(
        [model.t2_limit, model.spe_limit], [t2_limit, t1 * base ** (1 / h)], rtol=1e-3
    )


def test_the_default_finds_the_drivers_and_keeps_its_false_alarm_rate():
    model = screening.fit_pca(NORMAL)
    assert model.subspace.components == 3
    assert 0.003 < np.mean(screening.screen_pca(model, plant(10_000, 2)).alarm) < 0.02
