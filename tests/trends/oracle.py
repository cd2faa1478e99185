"""Independent answers from SciPy's B-splines and cvxpy, written from the definitions."""

import itertools

import cvxpy as cp
import numpy as np
from scipy.interpolate import BSpline

from jaxts import trends

SIGNS = {letter: primitive[:2] for letter, primitive in trends.PRIMITIVES.items()}


def least_sse(t, y, sequence, transitions, knots, weights=None):
    """The least sum of squares of a spline that has each episode's signs between given times."""
    weights = np.ones(len(t)) if weights is None else weights
    keep = np.isfinite(t + y) & (weights > 0)
    start, span = knots[0], knots[-1] - knots[0]
    t, transitions, knots = ((np.asarray(a) - start) / span for a in (t[keep], transitions, knots))
    # A straight episode takes whole intervals, so it matters on which side of a knot it ends.
    nearest = knots[np.abs(knots[:, None] - transitions).argmin(axis=0)]
    transitions = np.where(np.abs(nearest - transitions) < 1e-6, nearest, transitions)
    basis = BSpline(np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2), 3)
    root = np.sqrt(weights[keep])
    design, target = root[:, None] * basis(t), root * (y[keep] - y[keep].mean())
    # The solver's tolerances are absolute, so it gets the residuals in units of their own size.
    unit = np.linalg.norm(target - design @ np.linalg.lstsq(design, target)[0])
    unit = max(unit, 1e-3 * np.linalg.norm(target))
    beta = cp.Variable(design.shape[1])

    constraints = []
    edges = [0, *transitions, 1]
    for letter, (first, last) in zip(sequence, itertools.pairwise(edges), strict=True):
        slope, curvature = SIGNS[letter]
        cuts = np.array([first, *knots[(knots > first + 1e-9) & (knots < last - 1e-9)], last])
        slopes, bends = basis(cuts, 1) / len(knots), basis(cuts, 2) / len(knots) ** 2
        if curvature is not None:
            constraints.append(curvature * bends @ beta >= 0 if curvature else bends @ beta == 0)
        if slope == 0:
            constraints.append(slopes[0] @ beta == 0)
        elif slope and curvature is not None:
            constraints.append(slope * slopes[[0, -1]] @ beta >= 0)
        elif slope:
            middle = slopes[:-1] + len(knots) * np.diff(cuts)[:, None] / 2 * bends[:-1]
            b0, b1, b2 = (slope * rows @ beta for rows in (slopes[:-1], middle, slopes[1:]))
            spare = cp.Variable(len(middle), nonneg=True)
            constraints.append(cp.SOC(b0 + b2, cp.vstack([2 * (b1 - spare), b0 - b2])))
    problem = cp.Problem(cp.Minimize(cp.norm(design @ beta - target / unit)), constraints)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)
    return (unit * problem.value) ** 2


def worst_breach(fit):
    """How far the curve breaks its episodes' signs on a fine grid, beside the data's range."""
    worst = 0.0
    span = fit.knots[-1] - fit.knots[0]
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
