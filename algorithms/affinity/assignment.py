"""From the exemplars that the messages chose to the final clusters, as in scikit-learn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..common.arrays import BoolArray, FloatArray, IntArray, group_by_label
from ..neighbors.graph import NeighborGraph
from .similarities import Similarities


class Clusters(NamedTuple):
    """Row i belongs to the row ``exemplars[labels[i]]``; `exemplars` is sorted by id."""

    exemplars: IntArray
    labels: IntArray
    sum_similarity: float
    net_similarity: float


def refine_clusters[Exemplars, Assignment, Medoids, Result](
    exemplars: Exemplars,
    *,
    assign_rows: Callable[[Exemplars], Assignment],
    select_medoids: Callable[[Assignment], Medoids],
    reassign_rows: Callable[[Medoids], Result],
) -> Result:
    """Run the final steps with a back end's primitives, on arrays or on distributed data.

    Parameters
    ----------
    exemplars
        The rows with positive evidence.
    assign_rows
        Assigns each row to its most similar exemplar; the lowest id wins a tie. A row for which
        every exemplar is forbidden becomes an exemplar.
    select_medoids
        Applies `find_medoids` to complete clusters.
    reassign_rows
        Numbers the medoids by ascending id, and assigns each row to the most similar one.
    """
    return reassign_rows(select_medoids(assign_rows(exemplars)))


def find_medoids(
    labels: IntArray,
    preferences: FloatArray | float,
    compute_scores: Callable[[IntArray, IntArray], FloatArray],
) -> IntArray:
    """Return the row index of each cluster's medoid. The first row wins a tie.

    Parameters
    ----------
    labels : ndarray of shape (n_rows,)
        The rows' clusters, in order of row id. Every label from 0 to the largest must occur.
    preferences : float or ndarray of shape (n_rows,)
    compute_scores : callable
        Has the signature of `Similarities.compute_medoid_scores`.
    """
    members, indptr = group_by_label(labels, int(labels.max()) + 1)

    def broadcast_cluster_max(values: FloatArray) -> FloatArray:
        return np.repeat(np.maximum.reduceat(values, indptr[:-1]), np.diff(indptr))

    preferences = np.broadcast_to(preferences, len(labels))[members]
    # Adding a very low preference itself would round the scores away.
    scores = compute_scores(members, indptr) + (preferences - broadcast_cluster_max(preferences))
    candidates = np.flatnonzero(scores == broadcast_cluster_max(scores))
    return members[candidates[np.searchsorted(candidates, indptr[:-1])]]


def assign_clusters(
    similarities: Similarities,
    is_exemplar: BoolArray,
    preferences: FloatArray,
    graphs: Sequence[NeighborGraph] = (),
) -> Clusters:
    """Run `refine_clusters` in this process. The arrays are in the row order of `similarities`.

    `graphs` is as for `Similarities.find_nearest_exemplars`.
    """
    id_order = np.empty(similarities.n_rows, np.int64)
    id_order[similarities.ids] = np.arange(similarities.n_rows)

    def assign_rows(exemplars: IntArray) -> IntArray:
        return _assign_to_nearest(similarities, exemplars, graphs)[1]

    def compute_scores(members: IntArray, indptr: IntArray) -> FloatArray:
        return similarities.compute_medoid_scores(id_order[members], indptr)

    def select_medoids(labels: IntArray) -> IntArray:
        medoid_ids = find_medoids(labels[id_order], preferences[id_order], compute_scores)
        return id_order[np.sort(medoid_ids)]

    def reassign_rows(medoids: IntArray) -> Clusters:
        exemplars, labels, values = _assign_to_nearest(similarities, medoids, graphs)
        total = values.sum() if similarities.weights is None else values @ similarities.weights
        net_similarity = total + preferences[exemplars].sum()
        return Clusters(exemplars, labels, float(total), float(net_similarity))

    return refine_clusters(
        id_order[is_exemplar[id_order]],
        assign_rows=assign_rows,
        select_medoids=select_medoids,
        reassign_rows=reassign_rows,
    )


def count_clusters(
    similarities: Similarities, is_exemplar: BoolArray, graphs: Sequence[NeighborGraph]
) -> int:
    """Return how many clusters `assign_clusters` would give; only its first step changes that."""
    exemplars = np.flatnonzero(is_exemplar)
    if not len(exemplars):
        return 0
    return len(_assign_to_nearest(similarities, exemplars, graphs)[0])


def _assign_to_nearest(
    similarities: Similarities, exemplars: IntArray, graphs: Sequence[NeighborGraph]
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the exemplars in use, and each row's label and similarity to its exemplar."""
    labels, values = similarities.find_nearest_exemplars(exemplars, graphs)
    # A row with no allowed exemplar becomes one. Of two equal exemplars, one gets no rows.
    unassigned_rows = np.flatnonzero(values == -np.inf)
    used_exemplars = exemplars[labels[exemplars] == np.arange(len(exemplars))]
    if len(unassigned_rows) or len(used_exemplars) < len(exemplars):
        exemplars = np.concatenate([used_exemplars, unassigned_rows])
        exemplars = exemplars[np.argsort(similarities.ids[exemplars])]
        return _assign_to_nearest(similarities, exemplars, graphs)
    return exemplars, labels, values
