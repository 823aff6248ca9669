"""The names of the papers' experiments, and the check that runs match their definitions."""

from typing import NamedTuple

from ..query import RunSet
from ..records import RunRecord

LU_CAO_TABLE_1 = "lu-cao-table-1"
LU_CAO_DENSE = "lu-cao-dense"
LU_CAO_TABLE_2 = "lu-cao-table-2"
LU_CAO_PRUNING = "lu-cao-pruning"
LU_CAO_UNBALANCED = "lu-cao-unbalanced"
LU_CAO_SCALING = "lu-cao-scaling"
LU_CAO_WORKERS = "lu-cao-workers"
LU_CAO_PARTITIONS = "lu-cao-partitions"
LU_CAO_LINEAGE = "lu-cao-lineage"
LU_CAO_PREFERENCE = "lu-cao-preference"
LU_CAO_OPTIMUM = "lu-cao-optimum"
LU_CAO_DISTANCES = ("lu-cao-distances", "lu-cao-distances-integer")
LU_CAO_ITERATIONS = ("lu-cao-iterations", "lu-cao-iterations-integer")
BHIH_TABLES = "bhih-tables"
BHIH_PROJECTION = "bhih-projection"
BHIH_MEMORY = "bhih-memory"
BHIH_INITIALIZATION = "bhih-initialization"
BHIH_NOISE = "bhih-noise"
BHIH_LEARNING = "bhih-learning"
BHIH_FIGURE_1 = "bhih-figure-1"
BHIH_UNIFORM, BHIH_TIGHT_CLUSTERS = "bhih-dimensions-uniform", "bhih-dimensions-tight-clusters"
# The display name of each experiment's data.
BHIH_DIMENSIONS = {
    BHIH_UNIFORM: "Uniform noise",
    "bhih-dimensions-normal": "Normal noise",
    "bhih-dimensions-integer": "Integer noise",
    "bhih-dimensions-random-walk": "Random walks",
    "bhih-dimensions-500-clusters": "500 tight clusters",
    BHIH_TIGHT_CLUSTERS: "√(N/2) tight clusters",
}
LABELED_DATASETS = {
    "labeled-iris": "Iris",
    "labeled-wine": "Wine",
    "labeled-breast-cancer": "Breast cancer",
    "labeled-digits": "Digits",
}

_PROBES = "clusterlab.harness.probes"
OPTIMUM_PROBE = f"{_PROBES}.optimum:OptimalExemplars"
ALGORITHM_1_PROBE = f"{_PROBES}.partitions:Algorithm1Partitions"
DLAP_PROBE = f"{_PROBES}.partitions:DLAPPartitions"
RULE_PROBE = f"{_PROBES}.spectrum:RulePCAEM"

_LU_CAO_PREFERENCE = -10


class _ExperimentSpec(NamedTuple):
    """What an experiment's tables can display. `varied_params` are those that they tell apart."""

    datasets: tuple[str, ...]
    methods: tuple[str, ...]
    varied_params: tuple[str, ...] = ()
    has_single_size: bool = False


_SQUARE, _MIXTURE = ("uniform-square",), ("latent-mixture",)
_TEXTBOOK_AP = ("textbook-fsap", "textbook-fap", "textbook-lap")
_SPARK = ("textbook-dlap", "dlap-spark")
_SWEEP_PARAMS = ("n_neighbors", "mean_neighbors", "threshold")
_EXPERIMENT_SPECS = {
    LU_CAO_TABLE_1: _ExperimentSpec(
        _SQUARE, (*_TEXTBOOK_AP, "fsap", "fap", "lap", "ap", "sklearn-ap"), ("metric",)
    ),
    LU_CAO_DENSE: _ExperimentSpec(_SQUARE, ("textbook-lap",)),
    LU_CAO_TABLE_2: _ExperimentSpec(
        _SQUARE, (*_SPARK, "ap-hadoop", "lap", "textbook-lap"), ("metric",)
    ),
    LU_CAO_PRUNING: _ExperimentSpec(_SQUARE, _TEXTBOOK_AP, _SWEEP_PARAMS, True),
    LU_CAO_UNBALANCED: _ExperimentSpec(("unbalanced-square",), _TEXTBOOK_AP, _SWEEP_PARAMS, True),
    LU_CAO_SCALING: _ExperimentSpec(_SQUARE, ("textbook-lap", "ap"), ("threshold",)),
    LU_CAO_WORKERS: _ExperimentSpec(_SQUARE, _SPARK, ("master",)),
    LU_CAO_PARTITIONS: _ExperimentSpec(_SQUARE, (ALGORITHM_1_PROBE, DLAP_PROBE), (), True),
    LU_CAO_LINEAGE: _ExperimentSpec(_SQUARE, _SPARK, ("max_iter",), True),
    LU_CAO_PREFERENCE: _ExperimentSpec(_SQUARE, ("ap",)),
    LU_CAO_OPTIMUM: _ExperimentSpec(
        _SQUARE, (OPTIMUM_PROBE, "textbook-fap", "ap", "kmedoids"), (), True
    ),
    **dict.fromkeys(
        LU_CAO_DISTANCES, _ExperimentSpec(_SQUARE, ("textbook-lap",), ("metric",), True)
    ),
    **dict.fromkeys(
        LU_CAO_ITERATIONS, _ExperimentSpec(_SQUARE, ("textbook-lap",), ("damping", "tie_noise"))
    ),
    BHIH_TABLES: _ExperimentSpec(_MIXTURE, ("em", "pca-em", "textbook-em", "sklearn-pca-em")),
    BHIH_PROJECTION: _ExperimentSpec(_MIXTURE, ("textbook-em",)),
    BHIH_MEMORY: _ExperimentSpec(_MIXTURE, ("sklearn.mixture.GaussianMixture",), (), True),
    BHIH_INITIALIZATION: _ExperimentSpec(_MIXTURE, ("em", "pca-em"), ("init_params",)),
    BHIH_NOISE: _ExperimentSpec(("noise",), ("em", RULE_PROBE)),
    BHIH_LEARNING: _ExperimentSpec(
        _MIXTURE, ("em", "pca-em", "kmeans"), ("covariance_type", "variance"), True
    ),
    BHIH_FIGURE_1: _ExperimentSpec(_MIXTURE, ("pca-em",), (), True),
    **dict.fromkeys(BHIH_DIMENSIONS, _ExperimentSpec(("noise", "tight-clusters"), (RULE_PROBE,))),
    **{
        name: _ExperimentSpec(
            (f"sklearn.datasets.load_{name.removeprefix('labeled-').replace('-', '_')}",),
            ("textbook-lap", "textbook-fsap", "ap", "kmedoids", "em", "pca-em", "kmeans"),
            has_single_size=True,
        )
        for name in LABELED_DATASETS
    },
}


def is_paper_experiment(runs: RunSet) -> bool:
    """Return whether the papers' sections can display one experiment's runs unambiguously.

    The name is not sufficient: an edited copy of a profile, or an earlier release's, may keep it
    and change the settings.
    """
    spec = _EXPERIMENT_SPECS.get(runs[0]["experiment"])
    if spec is None or (spec.has_single_size and len(runs.sizes) > 1):
        return False
    run_keys = {
        (
            run["method"],
            run["n"],
            run["repeat"],
            *(str(run["params"].get(name)) for name in spec.varied_params),
        )
        for run in runs
    }
    return len(run_keys) == len(runs) and all(
        run["dataset"] in spec.datasets and run["method"] in spec.methods and _has_preference(run)
        for run in runs
    )


def _has_preference(run: RunRecord) -> bool:
    """Return whether `run` has Lu & Cao's preference, if its experiment requires that."""
    experiment = run["experiment"]
    is_required = experiment.startswith("lu-cao") and experiment != LU_CAO_PREFERENCE
    return not is_required or run["params"].get("preference") == _LU_CAO_PREFERENCE
