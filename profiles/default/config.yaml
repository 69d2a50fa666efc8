# Snakemake applies this profile by default, because it is beside the Snakefile.
force-use-threads: true   # a job only submits tasks to running workers; a new process costs 1 s
scheduler: greedy
scheduler-subsample: 16   # otherwise each scheduling step examines every pending job
rerun-triggers: mtime     # the job records replace the other triggers
max-checksum-file-size: 0 # the job records hold the checksums
rerun-incomplete: true
nolock: true              # Snakemake's lock outlives kill -9, so the run takes an OS lock instead
quiet: host
