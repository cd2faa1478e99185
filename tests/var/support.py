import numpy as np

COEFFICIENTS = np.array(
    [
        [[0.5, 0.3, 0.0], [-0.2, 0.4, 0.3], [0.1, 0.0, 0.6]],
        [[-0.3, 0.0, 0.2], [0.2, -0.3, 0.0], [0.0, 0.3, -0.2]],
    ]
)
NOISE = np.array([[1.0, 0.4, 0.1], [0.4, 0.8, 0.0], [0.1, 0.0, 0.5]])


def simulated(rows, seed=0):
    """A stable VAR(2) of three variables, each with its own unit and offset."""
    series = np.random.default_rng(seed).multivariate_normal(np.zeros(3), NOISE, rows + 50)
    for t in range(2, len(series)):
        series[t] += COEFFICIENTS[0] @ series[t - 1] + COEFFICIENTS[1] @ series[t - 2]
    return series[50:] * [1, 30, 0.1] + [5, -100, 0]


def hidden(series, share, seed=0):
    return np.where(np.random.default_rng(seed).random(series.shape) < share, np.nan, series)


def rmse(errors, axis=None):
    return np.sqrt(np.mean(np.asarray(errors) ** 2, axis=axis))


def coverage(prediction, truth):
    lower, upper = np.asarray(prediction.interval(0.95))
    return (lower <= truth) & (truth <= upper)
