import pytest

from clusterlab.harness.workflow.config import find_profile, read_config
from clusterlab.harness.workflow.experiments import expand_config
from clusterlab.harness.workflow.progress_reporter import ProgressReporter
from clusterlab.harness.workflow.request import WorkflowRequest

SQUARE_DATA = "{generator: uniform-square, n: [100, 200]}"


def make_config_text(entry="lap", data=SQUARE_DATA, extra_keys=""):
    return f"experiments: {{e: {{data: {data}, methods: [ap, {entry}]{extra_keys}}}}}"


def expand_text(text, directory):
    (directory / "trial.yaml").write_text(text)
    return expand_config(read_config(directory / "trial.yaml"), [directory])


ENTRY_ERRORS = {
    "{method: lpa}": "[1].method: unknown method 'lpa': did you mean 'lap'?",
    "{method: no.such.Class}": "[1].method: cannot import 'no.such.Class'",
    "{method: os.getcwd}": "[1].method: 'os.getcwd' is not a class with a fit method",
    "{metod: lap}": "[1].metod: unknown key: did you mean 'method'?",
    "{variant: a}": "[1]: 'method' is a required property",
    "{method: lap, params: {treshold: -1}}": "[1].params.treshold: lap has no parameter",
    "{method: fsap, grid: {k: [1]}}": "[1].grid.k: fsap has no parameter 'k'",
    "{method: fsap, grid: {n_neighbors: 5}}": "[1].grid.n_neighbors: 5 is not of type 'array'",
    "{method: kmeans, grid: {n_clusters: [2, 0]}}": "[1].grid.n_clusters: The 'n_clusters'",
    "{method: em, params: {n_clusters: -1}}": "[1].params.n_clusters: ",
    "{method: em, params: {n_clusters: 2, n_components: 3}}": "[1].params: n_clusters and",
    "{method: lap, params: {damping: 7}}": "[1].params.damping: The 'damping' parameter",
    "{method: sklearn-ap, params: {damping: 7}}": "[1].params.damping: The 'damping' parameter",
    "{method: lap, params: {threshold: {by_n: {100: -1}}}}": "by_n: has no value for n = 200",
    "{method: lap, limits: {seconds: 0}}": "[1].limits.seconds: 0 is less than or equal",
    "{method: ap-hadoop, params: {hadoop_conf: none}}": "[1].params.hadoop_conf: none is not a",
    "{method: lap, params: {n_clusters: 2, preference: -1}}": "[1].params.n_clusters: ",
    "ap": "[1]: duplicates an earlier entry",
}
DATA_ERRORS = {
    "{generator: uniform, n: 9}": "data.generator: unknown generator 'uniform': did you mean",
    "{generator: uniform-square}": "data: 'n' is a required property",
    "{generator: uniform-square, n: [9, many]}": "data.n[1]: 'many' is not of type 'integer'",
    "{generator: latent-mixture, n: 9, params: {rnak: 2}}": "data.params.rnak: ",
    "{generator: latent-mixture, n: 9, params: {rank: 0}}": "data.params: rank must be",
    "{file: none.csv}": "none.csv: No such file",
    "{file: none.csv, decimal: comma}": "data.decimal: 'comma' is not one of",
    "{file: '*.tsv'}": "data.file: no file matches '*.tsv'",
    "{file: a.csv, label_file: b, label_column: c}": "only one of `label_file` and `label_column`",
    "{file: a.csv, noise_label: 0}": "data: `noise_label` needs",
    "{generator: sklearn.datasets.make_blob}": "data.generator: cannot import",
    "{generator: sklearn.datasets.make_blobs, params: {centres: 2}}": "did you mean 'centers'",
    "{generator: sklearn.datasets.make_blobs, params: {centers: -2}}": "make_blobs failed: ",
    "{generator: sklearn.datasets.load_linnerud}": "data: expected 20 labels",
}
ERRORS = {
    **{
        make_config_text(entry): expected_message
        for entry, expected_message in ENTRY_ERRORS.items()
    },
    **{
        make_config_text(data=data): expected_message
        for data, expected_message in DATA_ERRORS.items()
    },
    make_config_text(
        extra_keys=", repeat: 3"
    ): "experiments.e.repeat: unknown key: did you mean 'repeats'",
    make_config_text(extra_keys=", data: {}"): "line 1: duplicate key 'data'",
    make_config_text() + "\nx-a: 1\nlimit: {}": "limit: unknown key: did you mean 'limits'?",
    "experiments:\n\t- e": "line 2: ",
    "experiments: !!python/name:os.getcwd": "line 1: could not determine a constructor",
    "": "expected a mapping",
}


@pytest.mark.parametrize(("text", "expected_message"), ERRORS.items())
def test_config_error_location(tmp_path, text, expected_message):
    (tmp_path / "trial.yaml").write_text(text)
    with pytest.raises(ValueError, match=r"^trial\.yaml: ") as exc_info:
        WorkflowRequest.from_profile(str(tmp_path / "trial.yaml"), tmp_path / "out").create_plan(1)
    assert expected_message in str(exc_info.value)
    assert not (tmp_path / "out").exists()


def test_config_input_options(tmp_path):
    (tmp_path / "a.csv").write_text("2020;2021\n1,500;7\n2,250;3\n" + "4,000;1\n" * 3)
    with pytest.raises(ValueError, match=r"e\.data\.file: .* header: true or header: false"):
        expand_text(make_config_text(data="{file: a.csv}"), tmp_path)
    data = "{file: a.csv, header: true, decimal: ',', columns: [2020]}"
    points = expand_text(make_config_text(data=data), tmp_path)[0].run.dataset.load().points
    assert points.ravel().tolist() == [1.5, 2.25, 4, 4, 4]


@pytest.mark.parametrize(
    ("entry", "has_config_file", "expected_note", "is_scaled"),
    [
        ("lap", True, "standardize: false keeps", True),
        ("{method: lap, grid: {preference: [-5]}}", True, "standardize: true weights", False),
        ("lap", False, "--no-standardize keeps", True),
    ],
)
def test_file_scaling_and_notes(tmp_path, capsys, entry, has_config_file, expected_note, is_scaled):
    (tmp_path / "a.csv").write_text("rent,rooms\n900,1.5\n2500,3\n1200,2\n")
    (path := tmp_path / "trial.yaml").write_text(
        make_config_text(entry, f"{{file: {tmp_path}/a.csv}}")
    )
    config_path = path if has_config_file else None
    plan = WorkflowRequest(read_config(path), config_path, [], tmp_path / "out", "").create_plan(1)
    ProgressReporter(plan).print_plan(0)
    assert expected_note in capsys.readouterr().out
    dataset = plan.assignments[0][0].run.dataset
    assert (dataset.load().points.max() < 2500) == is_scaled
    assert dataset.params.get("scaling") == ("range" if is_scaled else None)


def test_find_profile_unknown_name():
    with pytest.raises(ValueError, match="did you mean 'quick'"):
        find_profile("quik")


def test_expand_config_sizes_grids_and_overrides(tmp_path):
    text = """
        limits: {seconds: 50, memory_mb: 900}
        x-shared: &shared {preference: -1e1}
        experiments:
          e:
            data: {generator: uniform-square, n: [200, 100]}
            repeats: 2
            methods:
              - method: fsap
                params: {<<: *shared, max_iter: {by_n: {100: 10, 200: 20}}}
                grid: {n_neighbors: [5, 6], refine: [false, true]}
                picture: true
              - {method: lap, n: 300, repeats: 1, limits: {seconds: 7}}
    """
    *fsap_rows, lap_row = expand_text(text, tmp_path)
    assert len({row.run.key for row in fsap_rows}) == 2 * 2 * 4
    assert len({row.run.dataset.key for row in fsap_rows}) == 2 * 2
    last_row = fsap_rows[-1]
    expected_params = {"preference": -10.0, "max_iter": 20, "n_neighbors": 6, "refine": True}
    assert (last_row.run.params, last_row.run.seed, last_row.run.limits) == (
        expected_params,
        1,
        (50, 900),
    )
    picture_runs = [row.run for row in fsap_rows if row.has_picture]
    assert [(run.dataset.n_samples, run.seed) for run in picture_runs] == [(100, 0)] * 4
    assert (lap_row.run.dataset.n_samples, lap_row.run.limits) == (300, (7, 900))


@pytest.mark.parametrize("profile", ["quick", "paper"])
def test_expand_config_builtin_profiles(profile):
    path = find_profile(profile)
    rows = expand_config(read_config(path), [path.parent])
    runs = [row.run for row in rows]
    assert not [run for run in runs if run.params.get("n_init", 1) > 1]
    assert not [run for run in runs if "auto" in run.params.values()]
    # Only labeled data has a number of clusters to search a preference for.
    assert all(row.experiment.startswith("labeled-") for row in rows if row.run.search)
    methods = {run.method for run in runs}
    assert methods >= {"lap", "fsap", "fap", "dlap-spark", "ap-hadoop", "em", "pca-em"}


def test_expand_config_duplicate_picture(tmp_path):
    entries = "{method: lap, picture: true}, {method: lap, picture: true, params: {damping: 0.9}}"
    with pytest.raises(ValueError, match=r"methods\[2\]: needs a variant"):
        expand_text(make_config_text(entries), tmp_path)


@pytest.mark.parametrize(
    ("filenames", "values", "expected_directory", "expected_command"),
    [
        (["sub/mine.yaml"], {}, "results/mine", "--configfile mine.yaml"),
        (["settings.yaml"], {}, "elsewhere", "--configfile settings.yaml"),
        ([], {"profile": "sub/mine.yaml", "out": 1}, "1", "--config profile=mine.yaml"),
    ],
)
def test_request_from_snakemake_options(
    tmp_path, monkeypatch, filenames, values, expected_directory, expected_command
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "a.csv").write_text("x,y\n1.5,2.5\n3.5,1.5\n")
    entry = "{method: kmeans, params: {tol: 1e-6}}"
    (tmp_path / "sub" / "mine.yaml").write_text(
        make_config_text(entry, "{file: a.csv}", ", auto_params: false")
    )
    (tmp_path / "settings.yaml").write_text("{profile: sub/mine.yaml, out: elsewhere}")
    paths = [tmp_path / name for name in filenames]
    request = WorkflowRequest.from_snakemake_options(paths, values)
    assert str(request.result_directory) == expected_directory
    assert request.command == f"snakemake {expected_command}"
    assert [job.run.params for job in request.create_plan(1).pending_jobs] == [{}, {"tol": 1e-6}]

    request = WorkflowRequest.from_snakemake_options(paths, values | {"repeats": 3})
    assert len(request.create_plan(1).jobs) == 6
    with pytest.raises(ValueError, match="repeat: unknown key: did you mean 'repeats'"):
        WorkflowRequest.from_snakemake_options(paths, values | {"repeat": 3}).create_plan(1)
