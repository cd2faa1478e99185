"""The linear rival: an autoregression with statsmodels' exact Kalman filter."""

from typing import Any

import numpy as np
from scipy import linalg

import jaxts
from benchmarks._tasks import Series, Windows
from benchmarks.harness import require


class KalmanAR:
    """A least-squares AR, and ways to forecast and impute through gaps with it."""

    def __init__(self, series: Series, order: int) -> None:
        fit = require("statsmodels.tsa.ar_model").AutoReg(np.asarray(series, float), order).fit()
        self.order, self.parameters = order, np.append(fit.params, fit.sigma2)
        self.sarimax = require("statsmodels.tsa.statespace.sarimax").SARIMAX
        self.filter = require("statsmodels.tsa.statespace.kalman_filter").KalmanFilter
        self.smoother = require("statsmodels.tsa.statespace.kalman_smoother").KalmanSmoother
        first = np.eye(order, 1)
        self.matrices = {
            "design": first.T,
            "transition": np.vstack([fit.params[1:], np.eye(order)[:-1]]),
            "state_intercept": fit.params[0] * first,
            "selection": first,
            "state_cov": [[fit.sigma2]],
        }
        start = self._run(np.full(1, np.nan), initialization="stationary")
        self.start = {
            "initialization": "known",
            "initial_state": start.predicted_state[:, 0].copy(),
            "initial_state_cov": start.predicted_state_cov[..., 0].copy(),
        }

    def by_sarimax(self, history: Series, horizon: int) -> tuple[Series, Series]:
        """As the manual shows it, but without the parameters' covariance."""
        model = self.sarimax(np.asarray(history, float), order=(self.order, 0, 0), trend="c")
        forecast = model.filter(self.parameters, cov_type="none").get_forecast(horizon)
        return forecast.predicted_mean, forecast.se_mean

    def by_filter(self, history: Series, horizon: int) -> tuple[Series, Series]:
        """The bare filter, from the stationary distribution."""
        return self._forecast(history, horizon, initialization="stationary")

    def by_primed_filter(self, history: Series, horizon: int) -> tuple[Series, Series]:
        """The bare filter, with the stationary distribution worked out beforehand."""
        return self._forecast(history, horizon, **self.start)

    def forecast_all(self, histories: Windows, horizon: int) -> jaxts.Prediction:
        forecasts = [self.by_primed_filter(history, horizon) for history in histories]
        return jaxts.NormalPrediction(*np.swapaxes(forecasts, 0, 1), np.int32(0))

    def forecast_after_each(self, series: Series, horizon: int) -> tuple[Windows, Windows]:
        """One pass of the filter, and the forecasts from all its states at once."""
        result, (rows, level, noise) = self._run(series, **self.start), self._ahead(horizon)
        by_step = np.einsum("hi,hj->hij", rows, rows).reshape(horizon, -1)
        variance = by_step @ result.predicted_state_cov.reshape(self.order**2, -1, order="F")
        variance += np.sum(noise**2, axis=1, keepdims=True)
        return rows @ result.predicted_state + level[:, None], np.sqrt(variance)

    def sample(self, history: Series, horizon: int, count: int) -> Windows:
        """Joint paths, from the mean and covariance that follow from the filter's last state."""
        result, (rows, level, noise) = self._run(history, **self.start), self._ahead(horizon)
        covariance = rows @ result.predicted_state_cov[..., -1] @ rows.T + noise @ noise.T
        mean, rng = rows @ result.predicted_state[:, -1] + level, np.random.default_rng(0)
        return rng.multivariate_normal(mean, covariance, count, method="cholesky")

    def smooth(self, series: Series) -> tuple[Series, Series]:
        model = self.smoother(1, self.order, 1, **self.matrices, **self.start)
        model.bind(series)
        model.set_smoother_output(0, smoother_state=True, smoother_state_cov=True)
        result = model.smooth()
        return result.smoothed_state[0], result.smoothed_state_cov[0, 0]

    def _ahead(self, horizon: int) -> tuple[Windows, Series, Windows]:
        """Each step as rows @ the first step's state + level + noise @ standard normal shocks."""
        rows = [self.matrices["design"][0]]
        for _ in range(horizon - 1):
            rows.append(rows[-1] @ self.matrices["transition"])
        response = np.append(0, np.array(rows)[:-1, 0])
        noise = np.sqrt(self.parameters[-1]) * linalg.toeplitz(response, np.zeros(horizon))
        return np.array(rows), self.parameters[0] * np.cumsum(response), noise

    def _forecast(self, history: Series, horizon: int, **start: object) -> tuple[Series, Series]:
        result = self._run(np.append(history, np.full(horizon, np.nan)), **start)
        return result.forecasts[0, -horizon:], np.sqrt(result.forecasts_error_cov[0, 0, -horizon:])

    def _run(self, values: Series, **start: object) -> Any:
        model = self.filter(1, self.order, 1, **self.matrices, **start)
        model.bind(values)
        return model.filter()
