# Every row of both papers, and the experiments that they lack. docs/reproducing.md explains the
# settings. Runs that two experiments share are done once.
limits: {seconds: 300, memory_mb: 16000}
auto_params: false  # Each method gets the papers' parameters, and no others.
repeats: 3

x-settings:
  squared: &squared
    {metric: sqeuclidean, preference: -10, damping: 0.5, max_iter: 300, convergence_iter: 10}
  unsquared: &unsquared {<<: *squared, metric: euclidean}
  lap-squared: &lap-squared  # the paper's threshold, −√N / π
    <<: *squared
    threshold:
      by_n: {1000: -10.0658, 2000: -14.2353, 5000: -22.5079, 10000: -31.831,
             20000: -45.0158, 50000: -71.1763, 200000: -142.353}
  lap-unsquared: &lap-unsquared  # the same graph, −√(√N / π)
    <<: *unsquared
    threshold: {by_n: {1000: -3.17267, 2000: -3.77296, 5000: -4.74425, 10000: -5.6419}}
  fsap-squared: &fsap-squared {<<: *squared, n_neighbors: 15}
  fsap-unsquared: &fsap-unsquared {<<: *unsquared, n_neighbors: 15}
  fixed-iterations: &fixed-iterations {<<: *lap-squared, max_iter: 10, convergence_iter: 300}
  table-1-sizes: &table-1-sizes [1000, 2000, 5000, 10000]
  sweep: &sweep
    - {method: textbook-fap, params: *squared}
    - {method: textbook-fsap, params: *squared, grid: {n_neighbors: [5, 10, 15, 30, 60]}}
    - {method: textbook-lap, params: *squared, grid: {mean_neighbors: [5, 10, 15, 30, 60]}}
    - {method: textbook-lap, params: *squared, grid: {threshold: [-1.59155, -9.5493]}}  # eq. 8
  distances: &distances
    - method: textbook-lap
      params: {<<: *squared, mean_neighbors: 100, tie_noise: 1.0e-6}
      grid: {metric: [sqeuclidean, euclidean, manhattan]}

  bhih-sizes: &bhih-sizes [1000, 5000, 10000, 15000, 20000, 25000, 30000, 35000, 40000, 45000]
  bhih-data: &bhih-data
    generator: latent-mixture
    n: *bhih-sizes
    params:
      n_features: 1500
      n_components: 500
      rank:  # the paper's Table I, so that PCA-EM is timed in the paper's dimensions
        by_n: {1000: 11, 5000: 35, 10000: 53, 15000: 69, 20000: 79, 25000: 83, 30000: 92,
               35000: 81, 40000: 91, 45000: 127}
  random-centres: &random-centres {n_clusters: 500, init_params: random_centres}
  em-centres: &em-centres {method: em, variant: random-centres, params: *random-centres}
  pca-em: &pca-em {method: pca-em, params: {n_clusters: 500, variance: 0.95}}
  rules: &rules {method: "clusterlab.harness.probes.spectrum:RulePCAEM", name: PCA rules}
  failed-generator: &failed-generator {repeats: 1, methods: [*rules]}
  three-sizes: &three-sizes [1000, 10000, 20000]

  damped: &damped {damping: 0.9, max_iter: 1000, convergence_iter: 50, tie_noise: 1.0e-6}
  labeled: &labeled  # Every method is given the true number of clusters.
    auto_params: true
    methods:
      - {method: textbook-lap, params: {<<: *damped, mean_neighbors: 30}}
      - {method: textbook-fsap, params: {<<: *damped, n_neighbors: 30}}
      - ap
      - kmedoids
      - {method: em, params: {covariance_type: full, init_params: random_centres, n_init: 1}}
      - {method: pca-em, params: {variance: 0.95, n_init: 1}}
      - {method: kmeans, params: {n_init: 1}}

experiments:
  lu-cao-table-1:
    data: {generator: uniform-square, n: *table-1-sizes}
    repeats: 5
    methods:
      - {method: textbook-fsap, variant: squared, params: *fsap-squared}
      - {method: textbook-fap, variant: squared, params: *squared}
      - {method: textbook-lap, variant: squared, params: *lap-squared, picture: true}
      - {method: fsap, variant: squared, params: *fsap-squared}
      - {method: fap, variant: squared, params: *squared}
      - {method: lap, variant: squared, params: *lap-squared}
      - {method: ap, variant: squared, params: *squared}
      - {method: sklearn-ap, variant: squared, params: *squared, n: [1000, 2000, 5000], repeats: 1}
      - {method: textbook-fsap, variant: unsquared, params: *fsap-unsquared, repeats: 3}
      - {method: textbook-fap, variant: unsquared, params: *unsquared, repeats: 3}
      - {method: textbook-lap, variant: unsquared, params: *lap-unsquared, picture: true}

  lu-cao-dense:  # Without a threshold, every pair is an edge.
    data: {generator: uniform-square, n: [1000, 2000]}
    repeats: 5
    methods:
      - {method: textbook-lap, params: *squared}

  lu-cao-table-2:
    data: {generator: uniform-square, n: [5000, 10000, 20000, 50000]}
    methods:
      - &hadoop {method: ap-hadoop, variant: squared, params: *lap-squared, n: [5000]}
      - {<<: *hadoop, n: [10000, 20000, 50000], repeats: 1}
      - &spark {method: dlap-spark, variant: squared, params: *lap-squared, n: [5000]}
      - {<<: *spark, n: [10000, 20000, 50000], repeats: 1}
      - &algorithm-1 {method: textbook-dlap, variant: squared, params: *lap-squared, n: [5000]}
      - {<<: *algorithm-1, n: [10000], repeats: 1}
      - {method: lap, variant: squared, params: *lap-squared}
      - {method: textbook-lap, variant: squared, params: *lap-squared, n: [5000, 10000]}

  lu-cao-pruning:
    data: {generator: uniform-square, n: [5000]}
    methods: *sweep

  lu-cao-unbalanced:
    data: {generator: unbalanced-square, n: [5000]}
    methods: *sweep

  lu-cao-scaling:
    data: {generator: uniform-square, n: *table-1-sizes}
    repeats: 5
    methods:
      - {method: textbook-lap, variant: growing-threshold, params: *lap-squared}
      - {method: textbook-lap, variant: fixed-threshold, params: {<<: *squared, threshold: -10}}
      - {method: ap, params: *squared, n: [1000, 2000, 5000, 10000, 50000, 200000, 1000000], repeats: 1}

  lu-cao-workers:
    data: {generator: uniform-square, n: [5000]}
    methods:
      - {method: textbook-dlap, params: *fixed-iterations, grid: {master: ["local[1]", "local[*]"]}}
      - method: dlap-spark
        params: {<<: *fixed-iterations, max_iter: 40}
        grid: {master: ["local[1]", "local[*]"]}
        n: [200000]
        repeats: 1

  lu-cao-partitions:
    data: {generator: uniform-square, n: [10000]}
    methods:
      - method: clusterlab.harness.probes.partitions:Algorithm1Partitions
        name: Algorithm 1's partitions
        params: *lap-squared
      - method: clusterlab.harness.probes.partitions:DLAPPartitions
        name: DLAP's partitions
        params: *lap-squared

  lu-cao-lineage:
    data: {generator: uniform-square, n: [5000]}
    repeats: 1
    methods:
      - {method: textbook-dlap, params: &lineage {<<: *fixed-iterations, master: "local[*]"}}
      - {method: textbook-dlap, params: {<<: *lineage, max_iter: 40}}
      - {method: dlap-spark, params: *lineage, grid: {max_iter: [10, 40]}}

  lu-cao-preference:  # the published cluster counts, as the input of our search
    data: {generator: uniform-square, n: *table-1-sizes}
    methods:
      - {method: ap, params: {n_clusters: {by_n: {1000: 82, 2000: 157, 5000: 388, 10000: 764}}}}

  lu-cao-optimum:
    data: {generator: uniform-square, n: [1000]}
    repeats: 5
    methods:
      - method: clusterlab.harness.probes.optimum:OptimalExemplars
        name: Integer program
        params: {preference: -10}
      - {method: textbook-fap, params: *squared}
      - {method: ap, params: *squared}
      - {method: kmedoids, params: {preference: -10, metric: sqeuclidean}}

  lu-cao-distances:
    data: {generator: uniform-square, n: [2000]}
    methods: *distances

  lu-cao-distances-integer:
    data: {generator: uniform-square, n: [2000], params: {integer: true}}
    methods: *distances

  lu-cao-iterations:
    data: {generator: uniform-square, n: *table-1-sizes}
    methods:
      - {method: textbook-lap, params: *lap-unsquared, grid: {damping: [0.5, 0.9]}}

  lu-cao-iterations-integer:
    data: {generator: uniform-square, n: *table-1-sizes, params: {integer: true}}
    methods:
      - method: textbook-lap
        params: *lap-unsquared
        grid: {tie_noise: [0, 1.0e-6, 1.0e-3]}

  bhih-tables:
    data: *bhih-data
    methods:
      - {<<: *em-centres, n: &repeated-sizes [1000, 5000, 10000, 40000]}
      - {<<: *em-centres, n: &other-sizes [15000, 20000, 25000, 30000, 35000, 45000], repeats: 1}
      - {<<: *pca-em, n: *repeated-sizes}
      - {<<: *pca-em, n: *other-sizes, repeats: 1}
      - {<<: *pca-em, method: sklearn-pca-em, n: [1000, 5000, 10000]}
      - <<: *pca-em  # The other sizes at which the paper has a speedup.
        method: sklearn-pca-em
        n: [15000, 20000, 25000, 30000, 35000]
        repeats: 1
        limits: {seconds: 900}
      # The whole run that checks the projection.
      - {method: textbook-em, params: *random-centres, n: [1000], repeats: 1, limits: {seconds: 900}}

  bhih-projection:  # Each of textbook EM's components costs the same, so a few are timed.
    data: *bhih-data
    methods:
      - method: textbook-em
        params: {n_clusters: 8, init_params: random_centres, max_iter: 1}
        n: [1000]
      - method: textbook-em
        params: &one-component {n_clusters: 1, init_params: random_centres, max_iter: 1}
        n: [5000, 10000, 40000]
      - {method: textbook-em, params: *one-component, n: *other-sizes, repeats: 1}

  bhih-memory:  # An EM that stores its 500 dense covariances, in the authors' 8 GB.
    data: {<<: *bhih-data, n: [1000]}
    repeats: 1
    methods:
      - method: sklearn.mixture.GaussianMixture
        params: {n_components: 500, init_params: random_from_data}
        limits: {memory_mb: 8000}

  bhih-initialization:
    data: {<<: *bhih-data, n: [1000, 5000, 10000]}
    methods:
      - {method: em, variant: random-labels, params: {n_clusters: 500, init_params: random_labels}}
      - *em-centres
      - {method: em, variant: kmeans, params: {n_clusters: 500, init_params: kmeans}}
      - {method: pca-em, variant: random-centres, params: {<<: *random-centres, variance: 0.95}}
      - *pca-em

  bhih-dimensions-uniform:
    data: {generator: noise, n: *bhih-sizes}
    repeats: 1
    methods: [*rules]
  bhih-dimensions-tight-clusters:
    data: {generator: tight-clusters, n: *bhih-sizes}
    repeats: 1
    methods: [*rules]
  bhih-dimensions-normal:
    <<: *failed-generator
    data: {generator: noise, n: *three-sizes, params: {distribution: normal}}
  bhih-dimensions-integer:
    <<: *failed-generator
    data: {generator: noise, n: *three-sizes, params: {distribution: integer}}
  bhih-dimensions-random-walk:
    <<: *failed-generator
    data: {generator: noise, n: *three-sizes, params: {distribution: random-walk}}
  bhih-dimensions-500-clusters:
    <<: *failed-generator
    data: {generator: tight-clusters, n: *three-sizes, params: {n_components: 500}}

  bhih-noise:
    data: {generator: noise, n: [1000, 5000]}
    methods:
      - *em-centres
      - {<<: *em-centres, n: [10000], repeats: 1}
      - &rule-pca-em {<<: *rules, params: {n_clusters: 500, rule: largest_singular_value}}
      - {<<: *rule-pca-em, n: [10000], repeats: 1}

  bhih-learning:
    data:
      generator: latent-mixture
      n: [5000]
      params: {n_features: 100, n_components: 10, rank: 20, separation: 0.5, anisotropy: 10}
    methods:
      - {method: kmeans, params: {n_clusters: 10}}
      - {method: em, params: {n_clusters: 10}, grid: {covariance_type: [diag, tied, full]}}
      - method: pca-em
        params: {n_clusters: 10}
        grid: {variance: [0.3, 0.5, 0.7, 0.85, 0.95, 0.99]}

  bhih-figure-1:
    data:
      generator: latent-mixture
      n: [40]
      params: {n_features: 2, n_components: 1, anisotropy: 4}
    repeats: 1
    methods:
      - {method: pca-em, params: {n_clusters: 1, variance: 0.95}, picture: true}

  labeled-iris:
    <<: *labeled
    data: {generator: sklearn.datasets.load_iris}
  labeled-wine:
    <<: *labeled
    data: {generator: sklearn.datasets.load_wine, standardize: true}
  labeled-breast-cancer:
    <<: *labeled
    data: {generator: sklearn.datasets.load_breast_cancer, standardize: true}
  labeled-digits:
    <<: *labeled
    data: {generator: sklearn.datasets.load_digits}
