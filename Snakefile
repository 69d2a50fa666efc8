# True matrices -> shards -> each experiment's summary -> tables and figures -> report.
#
# config.yaml describes the study, and each rule runs one class of ggmstudy/workflow/jobs.py. A job
# saves a record with a key, which is a hash of its settings and code. Its input function forces it
# to run again when that record is stale.

from ggmstudy.simulation.table_schemas import TABLE_COLUMNS
from ggmstudy.workflow import jobs
from ggmstudy.workflow.snakemake_adapter import Study

# It also locks the directory and finishes each run, so the hooks are free for the user.
study = Study(workflow, logger)


localrules:
    matrices,
    allocate,
    summarise,
    gather,
    table,
    figure,
    figure_index,
    report,
    provenance,


rule all:
    """The report, with every table and figure."""
    default_target: True
    input:
        study.dag.get_outputs(
            jobs.ReportJob, jobs.GatherJob, jobs.FigureIndexJob, jobs.ProvenanceJob
        ),


rule tables:
    """The CSV and LaTeX tables, without figures or the report."""
    input:
        study.dag.get_outputs(jobs.GatherJob, jobs.TableJob, jobs.ProvenanceJob),


rule figures:
    """The figures, as SVG and PDF."""
    input:
        study.dag.get_outputs(jobs.FigureJob, jobs.FigureIndexJob),


# Matrices and shards are costly, so a newer modification time of an input does not rerun them.
rule matrices:
    """Draw one model's true concentration matrices."""
    input:
        study.make_input_function(jobs.MatricesJob, flag_if_current=ancient),
    output:
        matrices="results/matrices/{name}.npy",
        record="results/matrices/{name}.npy.json",
    log:
        ".snakemake/logs/matrices/{name}.log",
    run:
        study.run_job(jobs.MatricesJob, wildcards.name, log)


rule shard:
    """Count one procedure's errors on a range of replicates. It fits those with no stored fit."""
    input:
        study.make_input_function(jobs.ShardJob, flag_if_current=ancient),
    output:
        shard="results/shards/{name}.npz",
        record="results/shards/{name}.npz.json",
    log:
        ".snakemake/logs/shards/{name}.log",
    group:
        study.get_cluster_group
    resources:
        runtime=5,
        mem_mb=3000,
    run:
        study.run_job(jobs.ShardJob, wildcards.name, log)


checkpoint allocate:
    """With `target_se`, decide from the first shards how many replicates each setting needs."""
    input:
        study.make_input_function(jobs.AllocationJob),
    output:
        counts="results/allocations/{name}.csv",
        record="results/allocations/{name}.csv.json",
    log:
        ".snakemake/logs/allocate/{name}.log",
    run:
        study.run_job(jobs.AllocationJob, wildcards.name, log)


rule summarise:
    """Aggregate one experiment's shards into estimates with standard errors."""
    input:
        study.make_summary_input_function(checkpoints),
    output:
        tables=expand("results/experiments/{{name}}/{table}.csv", table=TABLE_COLUMNS),
        record="results/records/summarise/{name}.json",
    log:
        ".snakemake/logs/summarise/{name}.log",
    run:
        study.run_job(jobs.SummaryJob, wildcards.name, log)


rule gather:
    """Concatenate one table over all experiments."""
    input:
        study.make_input_function(jobs.GatherJob),
    output:
        table=report("results/tables/{name}.csv", category="Tables"),
        record="results/records/gather/{name}.json",
    log:
        ".snakemake/logs/gather/{name}.log",
    wildcard_constraints:
        name=study.get_name_pattern(jobs.GatherJob),
    run:
        study.run_job(jobs.GatherJob, wildcards.name, log)


rule table:
    """Export one table of the report."""
    input:
        study.make_input_function(jobs.TableJob),
    output:
        numbers=report("results/tables/{name}.csv", category="Tables"),
        latex="results/tables/{name}.tex",
        record="results/records/table/{name}.json",
    log:
        ".snakemake/logs/table/{name}.log",
    wildcard_constraints:
        name=study.get_name_pattern(jobs.TableJob),
    run:
        study.run_job(jobs.TableJob, wildcards.name, log)


rule figure:
    """Draw one figure of the report."""
    input:
        study.make_input_function(jobs.FigureJob),
    output:
        svg=report("results/figures/{name}.svg", category="Figures"),
        pdf="results/figures/{name}.pdf",
        record="results/records/figure/{name}.json",
    log:
        ".snakemake/logs/figure/{name}.log",
    wildcard_constraints:
        name=study.get_name_pattern(jobs.FigureJob),
    run:
        study.run_job(jobs.FigureJob, wildcards.name, log)


rule figure_index:
    """List each figure with its number and caption."""
    input:
        study.make_input_function(jobs.FigureIndexJob, "index"),
    output:
        table="results/figures/index.csv",
        record="results/records/figure_index/index.json",
    log:
        ".snakemake/logs/figure_index.log",
    run:
        study.run_job(jobs.FigureIndexJob, "index", log)


rule report:
    """Render the HTML report."""
    input:
        study.make_input_function(jobs.ReportJob, "report"),
    output:
        page=report("results/report.html", category="Report"),
        record="results/records/report/report.json",
    log:
        ".snakemake/logs/report.log",
    run:
        study.run_job(jobs.ReportJob, "report", log)


rule provenance:
    """Collect the records of all valid outputs."""
    input:
        study.make_input_function(jobs.ProvenanceJob, "index"),
    output:
        json="results/provenance.json",
        record="results/records/provenance/index.json",
    log:
        ".snakemake/logs/provenance.log",
    run:
        study.run_job(jobs.ProvenanceJob, "index", log)
