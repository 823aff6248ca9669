"""The exact silhouette, with scikit-learn's signature and values."""

from .score import silhouette_of_rows, silhouette_samples, silhouette_score

__all__ = ["silhouette_of_rows", "silhouette_samples", "silhouette_score"]
