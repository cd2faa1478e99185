"""The search for the inflections with a parametrised cvxpy problem at each node."""

import heapq
import itertools
from typing import Literal

import numpy as np

from benchmarks.harness import require

# Not negative anywhere, or at the knots; rising at the start and falling at the end; or free.
Slope = Literal["cones", "knots", "peak", "free"]


class CvxpySearch:
    """Best-first branch and bound over the knot intervals of the inflections.

    The problem is built once for a grid of times, on the QR factor of the basis, so that its size
    does not depend on the rows. Holding the slope at the knots alone is quicker than with cones,
    and is enough for most series.
    """

    def __init__(self, t: np.ndarray, intervals: int, slope: Slope) -> None:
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
        if slope == "cones":
            b0, b1, b2 = (a @ beta for a in (slopes[:-1], (slopes + bends / 2)[:-1], slopes[1:]))
            spare = cp.Variable(intervals, nonneg=True)
            constraints.append(cp.SOC(b0 + b2, cp.vstack([2 * (b1 - spare), b0 - b2])))
        elif slope == "knots":
            constraints.append(slopes @ beta >= 0)
        elif slope == "peak":
            constraints += [slopes[0] @ beta >= 0, slopes[-1] @ beta <= 0]
        self.problem = cp.Problem(cp.Minimize(cp.sum_squares(r @ beta - self.target)), constraints)
        self.intervals = intervals

    def __call__(
        self, y: np.ndarray, runs: str, window: float = 0, ceiling: float = np.inf
    ) -> tuple[float, int]:
        """The least sum of squares for convex (P) and concave (N) `runs`, and the number of nodes.

        It visits every leaf within `window` of the best, and gives up at `ceiling`.
        """
        free_sse = self.free_sse(y)
        self.target.value = y @ self.q
        self.curvatures = np.array([1 if run == "P" else -1 for run in runs])
        order, nodes = np.arange(len(runs) - 1), itertools.count()
        low, high = order, self.intervals - len(order) + order
        heap, best = [(self._bound(low, high), next(nodes), low, high)], np.inf
        while heap and heap[0][0] < min(best + window, ceiling - free_sse):
            bound, _, low, high = heapq.heappop(heap)
            if (low == high).all():
                best = min(best, bound)
                continue
            side = np.argmax(high - low)
            middle = (low[side] + high[side]) // 2
            early = np.where(order <= side, np.minimum(high, middle + order - side), high)
            late = np.where(order >= side, np.maximum(low, middle + 1 + order - side), low)
            for box in ((low, early), (late, high)):
                heapq.heappush(heap, (self._bound(*box), next(nodes), *box))
        return free_sse + best, next(nodes)

    def free_sse(self, y: np.ndarray) -> float:
        return np.sum((y - self.q @ (y @ self.q)) ** 2)

    def _bound(self, low: np.ndarray, high: np.ndarray) -> float:
        knots = np.arange(self.intervals + 1)[:, None]
        first, last = (knots > high).sum(axis=1), (knots > low).sum(axis=1)
        self.signs.value = np.where(first == last, self.curvatures[first], 0)
        self.slack.value = (first != last).astype(float)
        return self.problem.solve(self.cp.CLARABEL)
