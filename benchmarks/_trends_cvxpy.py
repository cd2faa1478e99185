"""The search for BCBC with a parametrised cvxpy problem at each node."""

import heapq
import itertools

import numpy as np

from benchmarks.harness import require

_CURVATURES = np.array([1, -1, 1, -1])
_TRANSITIONS = len(_CURVATURES) - 1


class CvxpySearch:
    """Best-first branch and bound over the knot intervals of the three inflections.

    The problem is built once for a grid of times, on the QR factor of the basis, so that its size
    does not depend on the rows. With `cones` the slope is not negative anywhere. Without, that
    holds only at the knots, which is quicker and is enough for most series.
    """

    def __init__(self, t: np.ndarray, intervals: int, cones: bool) -> None:
        self.cp = cp = require("cvxpy")
        require("clarabel")
        knots = np.arange(intervals + 1.0)
        spline = require("scipy.interpolate").BSpline
        basis = spline(np.pad(knots, 3, mode="edge"), np.eye(intervals + 3), 3)
        self.q, r = np.linalg.qr(basis(intervals * (t - t.min()) / np.ptp(t)))
        slopes, bends = basis(knots, 1), basis(knots, 2)
        # The factor is banded, and Clarabel is faster if it can see that.
        r[np.abs(r) < 1e-12 * np.abs(r).max()] = 0

        beta = cp.Variable(intervals + 3)
        self.target = cp.Parameter(intervals + 3)
        self.signs, self.slack = cp.Parameter(intervals + 1), cp.Parameter(intervals + 1)
        constraints = [cp.multiply(self.signs, bends @ beta) + self.slack >= 0]
        if cones:
            b0, b1, b2 = (a @ beta for a in (slopes[:-1], (slopes + bends / 2)[:-1], slopes[1:]))
            spare = cp.Variable(intervals, nonneg=True)
            constraints.append(cp.SOC(b0 + b2, cp.vstack([2 * (b1 - spare), b0 - b2])))
        else:
            constraints.append(slopes @ beta >= 0)
        self.problem = cp.Problem(cp.Minimize(cp.sum_squares(r @ beta - self.target)), constraints)
        self.intervals = intervals

    def __call__(self, y: np.ndarray) -> tuple[float, int]:
        """The least sum of squares, and the number of nodes."""
        self.target.value = projected = y @ self.q
        free_sse = np.sum((y - self.q @ projected) ** 2)
        order, nodes = np.arange(_TRANSITIONS), itertools.count()
        low, high = order, self.intervals - _TRANSITIONS + order
        heap = [(self._bound(low, high), next(nodes), low, high)]
        while True:
            bound, _, low, high = heapq.heappop(heap)
            if (low == high).all():
                return free_sse + bound, next(nodes)
            side = np.argmax(high - low)
            middle = (low[side] + high[side]) // 2
            early = np.where(order <= side, np.minimum(high, middle + order - side), high)
            late = np.where(order >= side, np.maximum(low, middle + 1 + order - side), low)
            for box in ((low, early), (late, high)):
                heapq.heappush(heap, (self._bound(*box), next(nodes), *box))

    def _bound(self, low: np.ndarray, high: np.ndarray) -> float:
        knots = np.arange(self.intervals + 1)[:, None]
        first, last = (knots > high).sum(axis=1), (knots > low).sum(axis=1)
        self.signs.value = np.where(first == last, _CURVATURES[first], 0)
        self.slack.value = (first != last).astype(float)
        return self.problem.solve(self.cp.CLARABEL)
