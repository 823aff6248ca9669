"""Lu & Cao's eqs. 2 to 6 on a list of edges, with the indices as in Frey and Dueck (2007)."""

from typing import NamedTuple

import numpy as np

from ...common.arrays import BoolArray, FloatArray, IntArray


class Edges(NamedTuple):
    """The paper's TripleEdge, as arrays of shape (n_edges,). s(k, k) is the preference."""

    i: IntArray
    k: IntArray
    s: FloatArray
    a: FloatArray
    r: FloatArray

    def take(self, indices: IntArray | BoolArray) -> Edges:
        return Edges._make(values[indices] for values in self)


def concatenate_edges(parts: list[Edges]) -> Edges:
    return Edges(*map(np.concatenate, zip(*parts, strict=True)))


def find_row_maxima(i: IntArray, values: FloatArray) -> IntArray:
    """Return the index of each row's first largest value. `i` is sorted."""
    starts = np.flatnonzero(np.r_[True, i[1:] != i[:-1]])
    maxima = np.repeat(np.maximum.reduceat(values, starts), np.diff(starts, append=len(i)))
    candidates = np.flatnonzero(values == maxima)
    return candidates[np.searchsorted(candidates, starts)]


def update_responsibilities(edges: Edges, damping: float) -> Edges:
    """Eq. 2: r(i,k) = s(i,k) − max over k' ≠ k of (a(i,k') + s(i,k')). Needs whole, sorted rows."""
    i, _, s, a, r = edges
    starts = np.flatnonzero(np.r_[True, i[1:] != i[:-1]])
    values = a + s
    best = find_row_maxima(i, values)
    competition = np.repeat(values[best], np.diff(starts, append=len(i)))
    values[best] = -np.inf
    competition[best] = np.maximum.reduceat(values, starts)
    return edges._replace(r=apply_damping(s - competition, r, damping))


def update_availabilities(edges: Edges, damping: float) -> Edges:
    """Eqs. 3 and 4. Needs whole columns.

    a(i,k) = min(0, r(k,k) + Σ over i' ∉ {i,k} of max(0, r(i',k)))
    a(k,k) = Σ over i' ≠ k of max(0, r(i',k))
    """
    i, k, _, a, r = edges
    diagonal = np.flatnonzero(i == k)
    support = np.maximum(0, r)
    support[diagonal] = 0
    column_support = np.bincount(k, support)
    self_responsibility = np.bincount(k[diagonal], r[diagonal], len(column_support))
    updated = np.minimum(0, (self_responsibility + column_support)[k] - support)
    updated[diagonal] = column_support[k[diagonal]]
    return edges._replace(a=apply_damping(updated, a, damping))


def apply_damping(updated: FloatArray, previous: FloatArray, damping: float) -> FloatArray:
    """Eq. 6."""
    return (1 - damping) * updated + damping * previous


def choose_exemplars(edges: Edges) -> Edges:
    """Eq. 5: return each row's edge with the largest a(i,k) + r(i,k). Needs whole, sorted rows."""
    return edges.take(find_row_maxima(edges.i, edges.a + edges.r))


def find_exemplars(choices: Edges) -> IntArray:
    """Return Algorithm 1's Exemplar set: the points that are chosen with a(i,k) + r(i,k) > 0."""
    return np.unique(choices.k[choices.a + choices.r > 0])


def assign_points(choices: Edges) -> IntArray:
    """Return each point's exemplar. A point that another has chosen is its own exemplar."""
    exemplars = np.empty_like(choices.k)
    exemplars[choices.i] = choices.k
    exemplars[choices.k] = choices.k
    return exemplars
