"""Run a study under Snakemake: typed jobs, their DAG, and the worker processes."""
