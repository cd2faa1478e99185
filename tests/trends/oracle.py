"""Independent answers from SciPy's B-splines and cvxpy, written from the definitions."""

import contextlib
import itertools
import warnings

import cvxpy as cp
import numpy as np
from scipy.interpolate import BSpline

from jaxts import trends

# The signs of the slope and the curvature. None is free.
SIGNS = {
    "A": (-1, 1),
    "B": (1, 1),
    "C": (1, -1),
    "D": (-1, -1),
    "E": (-1, 0),
    "F": (0, 0),
    "G": (1, 0),
    "U": (1, None),
    "L": (-1, None),
    "P": (None, 1),
    "N": (None, -1),
    "O": (None, 0),
    "Q": (None, None),
}


class Oracle:
    """Least-squares cubic splines on given knots, under signs."""

    def __init__(self, t, y, knots, weights=None):
        weights = np.ones(len(t)) if weights is None else weights
        keep = np.isfinite(t + y) & (weights > 0)
        # Times count in mean knot intervals.
        self.start, self.step = knots[0], np.mean(np.diff(knots))
        self.knots = (knots - self.start) / self.step
        self.basis = BSpline(np.pad(self.knots, 3, mode="edge"), np.eye(len(knots) + 2), 3)
        root = np.sqrt(weights[keep])
        self.design = root[:, None] * self.basis((t[keep] - self.start) / self.step)
        self.target = root * (y[keep] - y[keep].mean())
        self.beta = cp.Variable(len(knots) + 2)

    def sse_at_times(self, sequence, transitions):
        """Each episode's signs hold between the given times."""
        times = (np.asarray(transitions) - self.start) / self.step
        # A straight episode takes whole intervals, so it matters on which side of a knot it ends.
        nearest = self.knots[np.abs(self.knots[:, None] - times).argmin(axis=0)]
        edges = [0, *np.where(np.abs(nearest - times) < 1e-4, nearest, times), self.knots[-1]]
        constraints = []
        for letter, (first, last) in zip(sequence, itertools.pairwise(edges), strict=True):
            cuts = np.array([first, *self.knots[(first < self.knots) & (self.knots < last)], last])
            constraints += self._signs(*SIGNS[letter], cuts)
        return self._solve(constraints)

    def sse_in_intervals(self, sequence, places):
        """Transition i is anywhere in knot interval places[i]. Every episode has a knot."""
        owned = np.split(self.knots, np.add(places, 1))
        constraints = []
        for letter, knots in zip(sequence, owned, strict=True):
            constraints += self._signs(*SIGNS[letter], knots)
        for j, (before, after) in zip(places, itertools.pairwise(sequence), strict=True):
            if SIGNS[before][0] == SIGNS[after][0]:
                constraints += self._signs(SIGNS[before][0], None, self.knots[j : j + 2])
        return self._solve(constraints)

    def every_leaf(self, sequence):
        """The sum of squares for each choice of intervals."""
        choices = itertools.combinations(range(len(self.knots) - 1), len(sequence) - 1)
        return {places: self.sse_in_intervals(sequence, places) for places in choices}

    def _signs(self, slope, curvature, cuts):
        beta, slopes, bends = self.beta, self.basis(cuts, 1), self.basis(cuts, 2)
        found = []
        if curvature is not None:
            found.append(curvature * bends @ beta >= 0 if curvature else bends @ beta == 0)
        if slope == 0:
            found.append(slopes[0] @ beta == 0)
        elif slope and (curvature is not None or len(cuts) == 1):
            found.append(slope * slopes[[0, -1]] @ beta >= 0)
        elif slope:
            # The Bernstein coefficients of a parabola that keeps its sign lie in a cone.
            middle = slopes[:-1] + np.diff(cuts)[:, None] / 2 * bends[:-1]
            b0, b1, b2 = (slope * rows @ beta for rows in (slopes[:-1], middle, slopes[1:]))
            spare = cp.Variable(len(middle), nonneg=True)
            found.append(cp.SOC(b0 + b2, cp.vstack([2 * (b1 - spare), b0 - b2])))
        return found

    def _solve(self, constraints):
        q, r = np.linalg.qr(self.design)
        free = np.sum((self.target - q @ (self.target @ q)) ** 2)
        # The solver's tolerances are absolute, so it gets the residuals in units of their own size.
        unit = np.sqrt(max(free, 1e-6 * np.sum(self.target**2)))
        excess = r @ self.beta - self.target @ q / unit
        problem = cp.Problem(cp.Minimize(cp.sum_squares(excess)), constraints)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            with contextlib.suppress(cp.SolverError):
                problem.solve(cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)
            if problem.status == cp.OPTIMAL:
                return free + unit**2 * problem.value
            # Opposite signs at a transition leave no interior. A cone copes, to fewer digits.
            length = cp.norm(self.design @ self.beta - self.target / unit)
            return (unit * cp.Problem(cp.Minimize(length), constraints).solve(cp.CLARABEL)) ** 2


def sse_error(fit, t, y, weights=None):
    """The relative error of a fit's sum of squares, at its own transition times."""
    least = Oracle(t, y, fit.knots, weights).sse_at_times(fit.sequence, fit.transitions)
    return abs(float(fit.sse) / least - 1)


def worst_breach(fit):
    """How far the curve breaks its episodes' signs on a fine grid, beside the data's range."""
    worst = 0.0
    span = np.ptp(fit.knots)
    size = np.ptp(np.asarray(fit.spline.values)) + np.sqrt(fit.sse)
    for letter, start, end in fit.episodes:
        curve = trends.evaluate(fit, np.linspace(start, end, 256))
        scaled = (
            span * np.asarray(curve.slope),
            span**2 / len(fit.knots) * np.asarray(curve.curvature),
        )
        for sign, values in zip(SIGNS[letter], scaled, strict=True):
            if sign is not None:
                worst = max(worst, np.max(-sign * values if sign else np.abs(values)) / size)
    return worst
