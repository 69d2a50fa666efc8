"""The limits of a study's size. `docs/configure.md` lists them for users."""

MAX_P = 1000
MAX_N = 10_000_000
MAX_REPLICATES = 100_000_000
MAX_REPLICATES_PER_JOB = 1_000_000
MAX_MATRICES = 100_000  # of one model
MAX_MATRICES_WITH_CURVES = 5000
MAX_ALPHAS = 101
MAX_SHARDS = 50_000
MAX_SWEEP_POINTS = 1000
MAX_EDGE_ROWS = 5_000_000  # in one experiment's edges.csv
MAX_FAILURE_ROWS = 100_000  # of one procedure on one setting, in failures.csv
MAX_ARRAY_SIZE = 50_000_000  # values in one data set, or in all the matrices of one model
MAX_TIMEOUT_SECONDS = 1e7
MAX_CONFIG_BYTES = 1_000_000
MAX_CONFIG_VALUES = 200_000  # after YAML aliases are expanded
