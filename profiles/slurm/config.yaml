# Usage: snakemake --profile profiles/slurm     (requires the `slurm` extra; see docs/cluster.md)
executor: slurm
jobs: 50
local-cores: 2
latency-wait: 30
# A Slurm job takes seconds to start, so each runs whole cells, up to this number of shards.
group-components: [shards=50]
# Its shards run in sequence, each on all its cores, so its time limit is the sum of theirs.
cores: 2
set-threads: {shard: 2}
# Without an accounting database, also pass: --slurm-no-account --slurm-status-command squeue
