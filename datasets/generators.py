"""The papers' synthetic datasets. Each generator is a pure function of its parameters."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

# Each block has its own random stream, so the data depends on this but not on the thread count.
_ROWS_PER_BLOCK = 256
_MAX_THREADS = 8
# The largest number of principal components in Table I of Bhih et al.
_DEFAULT_RANK = 127


class Dataset(NamedTuple):
    """Points of shape (n_samples, n_features), and true labels of shape (n_samples,) or None."""

    points: NDArray[np.float64]
    labels: NDArray[np.int64] | None


def make_uniform_square(n_samples: int, seed: int, integer: bool = False) -> Dataset:
    """Return Lu & Cao's data: uniform points in [0, √n_samples]², one per unit of area.

    With `integer`, the coordinates are rounded down, which gives equal points and tied distances.
    """
    _check_parameter("n_samples", n_samples, n_samples >= 1, "at least 1")
    points = np.random.default_rng(seed).uniform(0, np.sqrt(n_samples), (n_samples, 2))
    return Dataset(np.floor(points) if integer else points, None)


def make_unbalanced_square(
    n_samples: int, seed: int, n_groups: int = 5, background: float = 0.3, spread: float = 0.04
) -> Dataset:
    """Return dense Gaussian groups on a sparse uniform background in [0, √n_samples]².

    Parameters
    ----------
    n_samples : int
        The number of points.
    seed : int
        The random seed.
    n_groups : int, default=5
        Group g, counted from 1, has label g and a size proportional to g.
    background : float, default=0.3
        The fraction of the points that belong to no group. They have label 0.
    spread : float, default=0.04
        A group's standard deviation, as a fraction of the square's side.
    """
    _check_parameter("n_samples", n_samples, n_samples >= 1, "at least 1")
    _check_parameter("n_groups", n_groups, n_groups >= 1, "at least 1")
    _check_parameter("background", background, 0 <= background <= 1, "in [0, 1]")
    _check_parameter("spread", spread, spread > 0, "positive")
    rng = np.random.default_rng(seed)
    centers = rng.uniform(0.15, 0.85, (n_groups + 1, 2))
    sizes = np.arange(1, n_groups + 1)
    probabilities = [background, *(1 - background) * sizes / sizes.sum()]
    labels = rng.choice(n_groups + 1, n_samples, p=probabilities)
    # Wrapping keeps the tails in the square; clipping would concentrate them on its boundary.
    group_points = (centers[labels] + rng.normal(0, spread, (n_samples, 2))) % 1
    points = np.where(labels[:, None] == 0, rng.random((n_samples, 2)), group_points)
    return Dataset(points * np.sqrt(n_samples), labels)


def make_latent_mixture(
    n_samples: int,
    seed: int,
    n_features: int = 1500,
    n_components: int = 500,
    rank: int | None = None,
    separation: float = 3.0,
    anisotropy: float = 1.0,
    noise: float = 0.04,
) -> Dataset:
    """Return samples of equally weighted Gaussians in a subspace, plus isotropic noise.

    The mixture does not depend on `n_samples`: a smaller dataset is a prefix of a larger one, up
    to rounding.

    Parameters
    ----------
    n_samples : int
        The number of points.
    seed : int
        The random seed.
    n_features : int, default=1500
        The dimension of the points.
    n_components : int, default=500
        The number of Gaussians.
    rank : int, default=min(127, n_features)
        The dimension of the subspace. With the default noise and many components, PCA keeps about
        this many dimensions for 95% of the variance.
    separation : float, default=3.0
        The standard deviation of the centers along each latent axis. That of a component is 1 on
        average.
    anisotropy : float, default=1.0
        The ratio of a component's longest axis to its shortest. Each component has a random
        orientation, which full covariances can learn and k-means cannot.
    noise : float, default=0.04
        The fraction of the total variance that is spread evenly over all features.
    """
    rank = min(_DEFAULT_RANK, n_features) if rank is None else rank
    _check_parameter("n_samples", n_samples, n_samples >= 1, "at least 1")
    _check_parameter("n_components", n_components, n_components >= 1, "at least 1")
    _check_parameter("rank", rank, 1 <= rank <= n_features, f"between 1 and {n_features=}")
    _check_parameter("separation", separation, separation >= 0, "at least 0")
    _check_parameter("anisotropy", anisotropy, anisotropy >= 1, "at least 1")
    _check_parameter("noise", noise, 0 <= noise < 1, "in [0, 1)")
    model_rng, label_rng, offset_rng, noise_rng = np.random.default_rng(seed).spawn(4)

    # BLAS rounding depends on its thread count, and its threads would compete with the pool's.
    with threadpool_limits(1, user_api="blas"):
        basis = _sample_orthonormal_rows(model_rng, rank, n_features)
        centers = model_rng.normal(0, separation, (n_components, rank))
        labels = label_rng.integers(n_components, size=n_samples)
        latent = offset_rng.standard_normal((n_samples, rank))
        if anisotropy > 1:
            axis_scales = np.geomspace(1, anisotropy, rank)
            axis_scales /= np.sqrt(np.mean(axis_scales**2))
            for component in range(n_components):
                is_member = labels == component
                rotation = _sample_orthonormal_rows(model_rng, rank, rank)
                latent[is_member] = latent[is_member] * axis_scales @ rotation
        latent += centers[labels]

        latent_variance = rank + centers.var(axis=0).sum()
        noise_std = np.sqrt(noise / (1 - noise) * latent_variance / n_features)
        return Dataset(_embed_with_noise(latent, basis, noise_std, noise_rng), labels)


def make_noise(
    n_samples: int, seed: int, n_features: int = 1500, distribution: str = "uniform"
) -> Dataset:
    """Return independent points without clusters.

    Parameters
    ----------
    n_samples : int
        The number of points.
    seed : int
        The random seed.
    n_features : int, default=1500
        The dimension of the points.
    distribution : {"uniform", "normal", "integer", "random-walk"}, default="uniform"
        That of a coordinate: in [0, 1), standard normal, from 1 to 100, or the cumulative sum of
        a point's standard normal coordinates.
    """
    rng, shape = np.random.default_rng(seed), (n_samples, n_features)
    samplers = {
        "uniform": lambda: rng.random(shape),
        "normal": lambda: rng.standard_normal(shape),
        "integer": lambda: rng.integers(1, 100, shape, endpoint=True).astype(np.float64),
        "random-walk": lambda: rng.standard_normal(shape).cumsum(axis=1),
    }
    _check_parameter("n_samples", n_samples, n_samples >= 1, "at least 1")
    _check_parameter("n_features", n_features, n_features >= 1, "at least 1")
    constraint = f"one of {', '.join(samplers)}"
    _check_parameter("distribution", distribution, distribution in samplers, constraint)
    return Dataset(samplers[distribution](), None)


def make_tight_clusters(
    n_samples: int, seed: int, n_features: int = 1500, n_components: int | None = None
) -> Dataset:
    """Return clusters of random sizes and standard deviation 0.01, at standard normal centers.

    Parameters
    ----------
    n_samples : int
        The number of points.
    seed : int
        The random seed.
    n_features : int, default=1500
        The dimension of the points.
    n_components : int, default=√(n_samples / 2)
        The number of clusters. Their weights are uniform on the simplex.
    """
    _check_parameter("n_samples", n_samples, n_samples >= 1, "at least 1")
    _check_parameter("n_features", n_features, n_features >= 1, "at least 1")
    n_components = round(np.sqrt(n_samples / 2)) if n_components is None else n_components
    _check_parameter("n_components", n_components, n_components >= 1, "at least 1")
    rng = np.random.default_rng(seed)
    centers = rng.standard_normal((n_components, n_features))
    labels = rng.choice(n_components, n_samples, p=rng.dirichlet(np.ones(n_components)))
    points = rng.normal(0, 0.01, (n_samples, n_features))
    points += centers[labels]
    return Dataset(points, labels)


def _sample_orthonormal_rows(
    rng: np.random.Generator, n_rows: int, n_columns: int
) -> NDArray[np.float64]:
    return np.linalg.qr(rng.standard_normal((n_columns, n_rows))).Q.T


def _embed_with_noise(
    latent: NDArray[np.float64],
    basis: NDArray[np.float64],
    noise_std: float,
    rng: np.random.Generator,
) -> NDArray[np.float64]:
    """Return ``latent @ basis`` plus Gaussian noise, computed in blocks that fit in the cache."""
    points = np.empty((len(latent), basis.shape[1]))
    starts = range(0, len(latent), _ROWS_PER_BLOCK)

    def fill_block(start: int, block_rng: np.random.Generator) -> None:
        block = block_rng.standard_normal(out=points[start : start + _ROWS_PER_BLOCK])
        block *= noise_std
        block += latent[start : start + _ROWS_PER_BLOCK] @ basis

    with ThreadPoolExecutor(min(_MAX_THREADS, cpu_count() or 1)) as pool:
        list(pool.map(fill_block, starts, rng.spawn(len(starts))))
    return points


def _check_parameter(name: str, value: object, is_valid: bool, constraint: str) -> None:
    if not is_valid:
        raise ValueError(f"{name} must be {constraint}, got {value!r}")


GENERATORS: dict[str, Callable[..., Dataset]] = {
    "uniform-square": make_uniform_square,
    "unbalanced-square": make_unbalanced_square,
    "latent-mixture": make_latent_mixture,
    "noise": make_noise,
    "tight-clusters": make_tight_clusters,
}
