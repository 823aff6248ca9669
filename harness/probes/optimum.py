"""The exemplars that maximize affinity propagation's objective, from an integer program."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp
from sklearn.base import BaseEstimator, ClusterMixin

from ...algorithms.affinity.textbook.estimators import TextbookLAP


class OptimalExemplars(ClusterMixin, BaseEstimator):
    """Uncapacitated facility location, solved by HiGHS to within 0.01% of the optimum.

    Parameters
    ----------
    preference : float
        The self-similarity of each point.
    metric : str, default="sqeuclidean"
        The similarity is the negative of this distance.
    threshold : float, default=None
        The lowest similarity of a point to its exemplar. The default, `preference`, excludes no
        optimal solution: a point beyond it would gain by becoming an exemplar.
    """

    def __init__(
        self, preference: float = -1.0, metric: str = "sqeuclidean", threshold: float | None = None
    ) -> None:
        self.preference = preference
        self.metric = metric
        self.threshold = threshold

    def fit(self, X: Any, y: None = None) -> Self:
        """Solve for `X`, of shape (n_samples, n_features). `y` is ignored."""
        threshold = self.preference if self.threshold is None else self.threshold
        lap = TextbookLAP(threshold=threshold, preference=self.preference, metric=self.metric)
        i, k, similarities, _, _ = lap.build_graph(X)
        # A variable for each edge: x(i,k) = 1 if k is the exemplar of i.
        variables, is_diagonal = sparse.eye_array(len(i), format="csr"), i == k
        rows = sparse.csr_array((np.ones(len(i)), (i, np.arange(len(i)))))
        diagonal = np.flatnonzero(is_diagonal)
        one_exemplar_each = LinearConstraint(rows, 1, 1)
        exemplars_choose_themselves = LinearConstraint(variables - variables[diagonal[k]], ub=0)
        result = milp(
            -similarities,
            integrality=is_diagonal,
            constraints=[one_exemplar_each, exemplars_choose_themselves],
        )
        if not result.success:
            raise RuntimeError(f"The integer program was not solved: {result.message}")
        self.cluster_centers_indices_ = exemplars = np.flatnonzero(result.x[diagonal] > 0.5)
        # Off the diagonal, a solution may split a point between equally similar exemplars.
        choices = sparse.csr_array((result.x, (i, k)))[:, exemplars]
        self.labels_, self.n_pairs_ = choices.argmax(axis=1), len(i) - len(X)
        return self
