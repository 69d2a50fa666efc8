# The whole study. docs/configure.md explains every key.
seed: 2017
alpha: 0.1          # one significance level or a list; the comparison paper almost surely used 0.1
replicates: 10000   # per (model, p, q, n), split evenly over its matrices

models:   # with positive partial correlations, which the built-in families do not have
  - name: positive_chain
    use: ggmstudy.components.models.positive:generate_chain
    params: {strength: 0.4}
    capabilities: deterministic
  - name: positive_stars
    use: ggmstudy.components.models.positive:generate_stars
    params: {strength: 0.4, leaves: 5}
    capabilities: deterministic

experiments:
  # Grechikhin (2017), the comparison paper.
  - name: error_rate
    title: FWER against sample size at p = 7
    chapter: paper
    model: {kind: table1}
    n: [25, 50, 75, 100, 150, 200, 250, 300, 400, 500]
    procedures: &five [simultaneous, bonferroni, sidak, holm, holm_sidak]

  - name: density   # Tables 2-7 and the rest of their grid
    title: Errors against density and sample size at p = 25
    chapter: paper
    model: {kind: sparse_factor, p: [25], q: [0.2, 0.4, 0.6, 0.8, 0.95], matrices: 200}
    n: [100, 200, 300, 400, 500]
    procedures: *five

  - name: roc   # Figures 2 and 3
    title: ROC curves at p = 7
    chapter: paper
    model: {kind: table1}
    n: [10, 20, 50, 150]
    procedures: *five
    curves: true

  - name: risk   # Figures 4 and 5
    title: Risk against the significance level at p = 7
    chapter: paper
    model: {kind: table1}
    n: [10, 20, 50, 140]
    procedures: *five
    curves: true

  - name: generators   # the paper does not say how it drew its matrices
    title: Four generators at p = 25
    chapter: paper
    model: {kind: [sparse_factor, cholesky, shifted, dominant], p: 25, q: [0.2, 0.6, 0.95], matrices: 200}
    n: [100, 500]
    procedures: [holm_sidak]

  # The guide. Procedures are listed from the simplest. The slow ones, which control no error
  # rate, receive only the first of the same samples.
  - name: guide_gaussian
    title: Gaussian
    chapter: guide
    guide: true
    model:   # density and strength varied separately, then other generators
      - {kind: random, p: 20, q: [0.06, 0.2], strength: [0.1, 0.2], matrices: 100}
      - {kind: [cluster, hub], p: 20, q: 0.1, strength: 0.28, matrices: 100}
      - {kind: shifted, p: 20, q: 0.06, matrices: 100}
      - {kind: sparse_factor, p: 20, q: 0.3, matrices: 100}
    n: [30, 100, 500]
    procedures: [   # none that needs a sparse graph
      holm, holm_sidak, sin, bh, adaptive_bh, simultaneous, ebic_glasso, bic_glasso, neighbourhood,
      bic_search,
    ]
    replicates: 50%
    replicates_for: {ebic_glasso: 2%, bic_glasso: 2%, neighbourhood: 2%, bic_search: 2%}
    target_se: &verdict {promised_error: 2.5%}   # of α: enough to show that a rate of α is below 1.1 α
    max_replicates: 250%

  - name: guide_real
    title: Violations of the Gaussian assumptions
    chapter: guide
    guide: true
    model:
      - {kind: hub, p: 12, q: 0.17, strength: 0.3, matrices: 100}
      - {kind: shifted, p: 12, q: 0.35, matrices: 100}
    n: [200]
    distribution: [{kind: t, df: 5}, skewed, {kind: ordinal, levels: 4, shift: 1.25}, serial, missing]
    procedures: [holm, bh, auto+holm, auto+bh, auto+simultaneous, ebic_glasso, auto+bic_glasso]
    replicates: 50%
    replicates_for: {ebic_glasso: 4%, auto+bic_glasso: 4%}

  - &few_rows_guide
    name: guide_sparse
    title: Gaussian, sparse graph
    chapter: guide
    guide: true
    model:
      - {kind: [chain, cluster], p: 50, q: 0.04, strength: 0.4, matrices: 100}
      - {kind: [random, hub], p: 50, q: 0.04, strength: 0.25, matrices: 100}
    n: [40]
    procedures: [desparsified+holm, desparsified+bh, shrinkage, ebic_glasso, neighbourhood]
    replicates: 80%
    replicates_for: {shrinkage: 5%, ebic_glasso: 1.25%, neighbourhood: 1.25%}

  - <<: *few_rows_guide
    name: guide_sparse_more
    title: Gaussian, sparse graph, n above p
    n: [100]
    procedures: [holm, bh, desparsified+holm, desparsified+bh, ebic_glasso, neighbourhood]
    replicates_for: {ebic_glasso: 1.25%, neighbourhood: 1.25%}

  - <<: *few_rows_guide
    name: guide_dense
    title: Gaussian, dense graph or a common factor
    model: [{kind: shifted, p: 50, q: 0.3, matrices: 100}, {kind: common_factor, p: 50}]
    replicates: 5%
    replicates_for: {ebic_glasso: 20%, neighbourhood: 20%}

  - name: matched
    title: Power at the same achieved error
    chapter: guide
    model: {kind: shifted, p: 20, q: [0.06, 0.3], matrices: 200}
    n: [50, 200]
    alpha: [0.001, 0.003, 0.01, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3]
    procedures: [bh, desparsified+bh, ebic_glasso, neighbourhood]
    sweep: {gamma: [0, 0.25, 0.5, 1, 2]}
    replicates: 20%
    replicates_for: {ebic_glasso: 10%, neighbourhood: 10%}

  # Further procedures.
  - name: procedures
    title: Every procedure on the same samples
    chapter: procedures
    model: {kind: shifted, p: 25, q: [0.05, 0.3], matrices: 200}
    n: [100, 500]
    procedures: [
      simultaneous, bonferroni, sidak, holm, holm_sidak, hochberg, sin, max_t, max_t_stepdown,
      k_fwer, fdp, bh, by, adaptive_bh, shrinkage, ebic_glasso, bic_glasso, neighbourhood,
      bic_search, bayes_lasso, spike_slab,
    ]
    replicates: 400%   # needed to detect a small excess error rate, such as SIN's
    replicates_for: {
      max_t: 0.75%, max_t_stepdown: 0.75%, shrinkage: 5%, ebic_glasso: 0.5%, bic_glasso: 0.5%,
      neighbourhood: 0.5%, bic_search: 0.25%, bayes_lasso: 0.05%, spike_slab: 0.05%,
    }
    timing: true

  - name: roc_points
    title: Procedures without a significance level, in ROC space
    chapter: procedures
    model: {kind: table1}
    n: [20, 50]
    procedures: [simultaneous, shrinkage, ebic_glasso, neighbourhood, bic_search, spike_slab]
    replicates: 3%
    replicates_for: {shrinkage: 100%, ebic_glasso: 100%, neighbourhood: 100%, bic_search: 100%, spike_slab: 100%}
    target_se: *verdict
    curves: true

  # Kalyagin et al. (2017), the optimal-decision paper.
  - name: power
    title: Which procedures are unbiased
    chapter: optimality
    model: [{kind: graded, p: 20}, {kind: table1}]
    n: [60]
    procedures: [simultaneous, half_sample, coin, bonferroni, holm, bh]
    edges: true

  - name: rivals
    title: Theorem 3 against competing unbiased procedures
    chapter: optimality
    model: {kind: shifted, p: 10, q: [0.1, 0.5, 0.9], matrices: 200}
    n: [25, 100]
    alpha: [0.01, 0.05, 0.1, 0.3, 0.5, 0.7]
    procedures: &rivals [simultaneous, nine_tenths, half_sample, coin, bonferroni]
    replicates: 40%

  - name: losses
    title: Theorem 2, with a loss for each pair
    chapter: optimality
    model: {kind: shifted, p: 10, q: [0.1, 0.5, 0.9], matrices: 200}
    n: [25, 100]
    losses: {a: [1, 4], b: [0.05, 0.2, 0.5, 1, 2]}   # recycled over the pairs
    procedures: *rivals
    replicates: 40%

  - name: risk_map
    title: Where each procedure has the least risk
    chapter: optimality
    model: {kind: shifted, p: 15, q: [0.05, 0.2, 0.4, 0.6, 0.8, 0.95], matrices: 200}
    n: [25, 50, 100, 250, 1000]
    alpha: [0.01, 0.05, 0.1, 0.2, 0.35, 0.5]
    procedures: [simultaneous, bonferroni, holm_sidak, bh]
    replicates: 40%
    target_se: *verdict
    max_replicates: 500%

  # Its open question: the structure of the graph. With no q, density is the lattice's.
  - name: families
    title: Seven families of graph
    chapter: structure
    model: {kind: [chain, band, hub, cluster, scale_free, lattice, random], p: 25, strength: 0.2, matrices: 100}
    n: [300]
    procedures: &four [holm, bh, ebic_glasso, neighbourhood]
    replicates_for: {ebic_glasso: 2%, neighbourhood: 2%}

  - name: scale
    title: More variables
    chapter: structure
    model: {kind: [hub, scale_free, lattice], p: [25, 50, 100], strength: 0.2, matrices: 100}
    n: [300]
    procedures: *four
    replicates: 10%
    replicates_for: {ebic_glasso: 5%, neighbourhood: 5%}

  # The comparison paper's open question: elliptical distributions.
  - name: tails
    title: Heavy tails at p = 25
    chapter: tails
    model: {kind: shifted, p: 25, q: [0, 0.1], matrices: 200}
    n: [300]
    distribution: &elliptical
      - {kind: gaussian}
      - {kind: t, df: 10}
      - {kind: t, df: 5}
      - {kind: t, df: 3}
      - {kind: contaminated, fraction: 0.05, scale: 3}
    alpha: 0.05
    procedures: &tests [bonferroni, kurtosis+bonferroni, tyler+bonferroni, mcd+bonferroni, auto+bonferroni]
    replicates: 10%

  - name: tails_small
    title: Heavy tails at p = 7
    chapter: tails
    model: [{kind: shifted, p: 7, q: 0}, {kind: table1}]
    n: [30, 100]
    distribution: *elliptical
    alpha: 0.05
    procedures: *tests
    replicates: 10%

  # Violations of the Gaussian assumptions. Each distribution is defined in docs/methods.md.
  - name: real_data
    title: The t test, auto and EBIC glasso under each distribution
    chapter: real_data
    model:
      - {kind: shifted, p: 10, q: [0.2, 0.5], matrices: 200}
      - {kind: shifted, p: 25, q: [0.08, 0.3], matrices: 200}
    n: [100, 300, 2000]
    distribution:
      - gaussian
      - {kind: t, df: 10}
      - {kind: t, df: 5}
      - {kind: t, df: 3}
      - {kind: contaminated, fraction: 0.05, scale: 3}
      - skewed
      - skewed_t
      - ordinal
      - {kind: ordinal, levels: 4, shift: 1.25}
      - zero_inflated
      - skewed_errors
      - binary_cause
      - serial
      - grouped
      - missing
      - {kind: missing, dependence: 0.6}
    alpha: 0.05
    procedures: [holm, auto+holm, ebic_glasso]
    measures: [coverage]
    replicates: 4%
    replicates_for: {ebic_glasso: 7.5%}

  - name: row_order
    title: Structure in the order of the observations
    chapter: &collection Time series and questionnaires
    about: >-
      A trend, a cycle, batches or a slow drift in the means correlates variables that have no edge,
      and a band-pass filter leaves fewer independent observations than there are rows. The numbers
      in a label are the distribution's parameters, and a change in the means is measured in
      standard deviations. The true graph is that of the deviations from the means. To see the cost
      of a correction, compare its sensitivity with that on Gaussian data, or for a series with
      missing values with that on the complete series.
    model: &sparse_and_dense
      - {kind: random, p: 12, q: 0.27, strength: 0.27, matrices: 100}
      - {kind: shifted, p: 10, q: 0.5, matrices: 100}
    n: [100, 300, 2000]
    distribution:
      - gaussian
      - trend
      - cycle
      - batches
      - drift
      - band_pass
      - serial
      - {kind: serial, plus: {kind: missing, fraction: 0.01}}
    alpha: 0.05
    procedures: [holm, auto+holm]
    measures: [fwer, sensitivity]
    replicates: 3%

  - name: questionnaires
    title: Questionnaire items
    chapter: *collection
    about: >-
      The items are thresholded latent normal variables, whose graph is the true one. Floor items
      have most answers in the lowest category. A nested pair is an amount and the indicator that
      it is not zero. Straight-lining respondents give one answer to every item. Spearman's test is
      the t test on ranks.
    model: *sparse_and_dense
    n: [100, 300, 2000]
    distribution:
      - gaussian
      - floor
      - binary
      - nested
      - straight_lining
      - {kind: ordinal, plus: [serial, missing]}
    alpha: 0.05
    procedures: [spearman+holm, auto+holm]
    measures: [fwer, sensitivity]
    replicates: 3%

  - name: symptom_items
    title: Coarse items with positive partial correlations
    chapter: *collection
    about: >-
      The test of normal scores has power but is biased, and the test of latent correlations is
      consistent but has little power in small samples.
    model: [{kind: positive_chain, p: 16}, {kind: positive_stars, p: 18}]
    n: [120, 300, 3000]
    distribution: [floor, binary]
    alpha: 0.05
    procedures: [spearman+holm, normal_scores+holm, latent+holm, auto+holm]
    measures: [fwer, sensitivity]
    replicates: 3%
    replicates_for: {latent+holm: 25%}

  # High-dimensional settings, over n / p. The t test is added where n > p.
  - &few_rows
    name: few_rows
    title: Sparse graphs, n up to p = 60
    chapter: few_rows
    model:
      - {kind: chain, p: 60, strength: 0.4, matrices: 100}
      - {kind: [hub, random], p: 60, q: 0.033, strength: 0.25, matrices: 100}
    n: [15, 30, 60]
    procedures: [desparsified+holm, ant+holm, psi+holm, shrunk+holm, desparsified+bh, shrinkage]
    replicates: 10%
    replicates_for: {shrunk+holm: 30%, shrinkage: 30%}

  - &more_rows
    <<: *few_rows
    name: more_rows
    title: Sparse graphs, n above p = 60
    n: [75, 120]
    procedures: [desparsified+holm, ant+holm, psi+holm, holm, desparsified+bh, bh]
    replicates_for: {}

  - <<: *few_rows
    name: few_rows_hard
    title: Graphs that are not sparse, n up to p = 60
    model: &not_sparse
      - {kind: common_factor, p: 60}
      - {kind: shifted, name: dense, p: 60, q: 0.3, matrices: 100}
      - {kind: sparse_factor, p: 60, q: 0.25, matrices: 100}
    replicates: 2%
    replicates_for: {}

  - <<: *more_rows
    name: more_rows_hard
    title: Graphs that are not sparse, n above p = 60
    model: *not_sparse
    replicates: 2%

  - &few_rows_large
    name: few_rows_large
    title: n up to p = 500
    chapter: few_rows
    model: {kind: random, p: 500, q: 0.004, strength: 0.25, matrices: 20}
    n: [125, 250, 500]
    procedures: [desparsified+holm, desparsified+bh]
    replicates: 0.6%

  - <<: *few_rows_large
    name: more_rows_large
    title: n above p = 500
    n: [625, 1000]
    procedures: [desparsified+holm, holm, desparsified+bh, bh]

  # A published study, from config alone.
  - name: williams
    chapter: Williams et al. (2019)
    title: EBIC glasso on G-Wishart matrices
    about: >-
      Williams, Rhemtulla, Wysocki and Rast (2019) ran qgraph's EBICglasso at γ = 0.5. Each of their
      1,000 replicates has a new graph, in which each pair is an edge with probability q, and a
      G-Wishart concentration matrix on it. The published values are means of their public
      replicate-level results. Theirs and ours leave out replicates in which a measure is undefined.
    model:
      - {kind: g_wishart, p: 10, q: 0.1, df: 16, matrices: each}
      - {kind: g_wishart, p: 10, q: 0.2, df: 14, matrices: each}
      - {kind: g_wishart, p: 10, q: 0.3, df: 13, matrices: each}
      - {kind: g_wishart, p: 10, q: 0.4, df: 12, matrices: each}
      - {kind: g_wishart, p: 10, q: 0.5, df: 11.5, matrices: each}
      - {kind: g_wishart, p: 20, q: 0.1, df: 13, matrices: each}
      - {kind: g_wishart, p: 20, q: 0.2, df: 10, matrices: each}
      - {kind: g_wishart, p: 20, q: 0.3, df: 7, matrices: each}
      - {kind: g_wishart, p: 20, q: 0.4, df: 5, matrices: each}
      - {kind: g_wishart, p: 20, q: 0.5, df: 3, matrices: each}
    n: [500]
    procedures: [ebic_glasso]
    measures: [specificity, sensitivity, precision, mcc]
    undefined: omit
    replicates: 10%
    published:
      citation: Williams et al. (2019)
      values:   # theirs: [mean, standard error]
        - {p: 10, q: 0.1, specificity: [0.9906, 0.0006], sensitivity: [0.5587, 0.0097], precision: [0.9168, 0.0053], mcc: [0.7154, 0.0057]}
        - {p: 10, q: 0.2, specificity: [0.9687, 0.0015], sensitivity: [0.64, 0.0069], precision: [0.8882, 0.004], mcc: [0.6941, 0.0043]}
        - {p: 10, q: 0.3, specificity: [0.9219, 0.0025], sensitivity: [0.7038, 0.0054], precision: [0.8347, 0.004], mcc: [0.6648, 0.0038]}
        - {p: 10, q: 0.4, specificity: [0.8606, 0.0038], sensitivity: [0.7293, 0.0047], precision: [0.8124, 0.0037], mcc: [0.6161, 0.0036]}
        - {p: 10, q: 0.5, specificity: [0.7737, 0.0046], sensitivity: [0.7713, 0.0042], precision: [0.7993, 0.003], mcc: [0.5615, 0.0038]}
        - {p: 20, q: 0.1, specificity: [0.9847, 0.0006], sensitivity: [0.64, 0.0047], precision: [0.8605, 0.0036], mcc: [0.7094, 0.0027]}
        - {p: 20, q: 0.2, specificity: [0.923, 0.0018], sensitivity: [0.7129, 0.0032], precision: [0.7331, 0.0038], mcc: [0.6454, 0.0024]}
        - {p: 20, q: 0.3, specificity: [0.7844, 0.0027], sensitivity: [0.7855, 0.0026], precision: [0.6251, 0.0026], mcc: [0.5447, 0.0022]}
        - {p: 20, q: 0.4, specificity: [0.6433, 0.0027], sensitivity: [0.8354, 0.0021], precision: [0.6164, 0.0016], mcc: [0.4754, 0.002]}
        - {p: 20, q: 0.5, specificity: [0.5253, 0.0023], sensitivity: [0.8593, 0.0017], precision: [0.6462, 0.0013], mcc: [0.4095, 0.0024]}
