# The papers' smaller rows. docs/reproducing.md explains the settings; paper.yaml has every row,
# the repeats that most verdicts need, and the experiments that the papers lack.
limits: {seconds: 300, memory_mb: 16000}
auto_params: false  # Each method gets the papers' parameters, and no others.

x-settings:
  squared: &squared
    {metric: sqeuclidean, preference: -10, damping: 0.5, max_iter: 300, convergence_iter: 10}
  lap-squared: &lap-squared  # the paper's threshold, −√N / π
    <<: *squared
    threshold: {by_n: {1000: -10.0658, 2000: -14.2353, 5000: -22.5079, 10000: -31.831}}
  lap-unsquared: &lap-unsquared  # the same graph, −√(√N / π)
    <<: *squared
    metric: euclidean
    threshold: {by_n: {1000: -3.17267, 2000: -3.77296, 5000: -4.74425, 10000: -5.6419}}
  table-1-data: &table-1-data {generator: uniform-square, n: [1000, 2000, 5000, 10000]}
  bhih-data: &bhih-data
    generator: latent-mixture
    n: [1000, 5000]
    # The ranks are the paper's Table I, so that PCA-EM is timed in the paper's dimensions.
    params: {n_features: 1500, n_components: 500, rank: {by_n: {1000: 11, 5000: 35}}}
  em-centres: &em-centres
    {method: em, variant: random-centres, params: {n_clusters: 500, init_params: random_centres}}
  pca-em: &pca-em {method: pca-em, params: {n_clusters: 500, variance: 0.95}}
  rules: &rules {method: "clusterlab.harness.probes.spectrum:RulePCAEM", name: PCA rules}

experiments:
  lu-cao-table-1:
    data: *table-1-data
    repeats: 3
    methods:
      - {method: textbook-fsap, variant: squared, params: {<<: *squared, n_neighbors: 15}}
      - {method: textbook-fap, variant: squared, params: *squared}
      - {method: textbook-lap, variant: squared, params: *lap-squared, picture: true}
      - {method: fsap, variant: squared, params: {<<: *squared, n_neighbors: 15}, repeats: 1}
      - {method: fap, variant: squared, params: *squared, repeats: 1}
      - {method: lap, variant: squared, params: *lap-squared, repeats: 1}
      - {method: textbook-lap, variant: unsquared, params: *lap-unsquared, picture: true, repeats: 1}

  lu-cao-dense:  # Without a threshold, every pair is an edge.
    data: {generator: uniform-square, n: [1000]}
    methods:
      - {method: textbook-lap, params: *squared}

  lu-cao-scaling:
    data: *table-1-data
    repeats: 3
    methods:
      - {method: textbook-lap, variant: growing-threshold, params: *lap-squared}

  lu-cao-table-2:
    data: {generator: uniform-square, n: [5000]}
    methods:
      - {method: ap-hadoop, variant: squared, params: *lap-squared}
      - {method: dlap-spark, variant: squared, params: *lap-squared}
      - {method: lap, variant: squared, params: *lap-squared}

  bhih-tables:
    data: *bhih-data
    methods:
      - *em-centres
      - *pca-em
      - {method: sklearn-pca-em, params: {n_clusters: 500, variance: 0.95}}

  bhih-projection:  # Each of textbook EM's components costs the same, so a few are timed.
    data: *bhih-data
    methods:
      - method: textbook-em
        params: {n_clusters: {by_n: {1000: 8, 5000: 1}}, init_params: random_centres, max_iter: 1}

  bhih-initialization:
    data: *bhih-data
    methods:
      - *em-centres
      - {method: em, variant: kmeans, params: {n_clusters: 500, init_params: kmeans}}
      - *pca-em

  bhih-dimensions-uniform:
    data: {generator: noise, n: [1000, 5000]}
    methods: [*rules]

  bhih-figure-1:
    data:
      generator: latent-mixture
      n: [40]
      params: {n_features: 2, n_components: 1, anisotropy: 4}
    methods:
      - {method: pca-em, params: {n_clusters: 1, variance: 0.95}, picture: true}
