"""The search of `trends.fit` with a parametrised cvxpy problem at each node."""
