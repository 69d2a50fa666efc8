import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ggmstudy import StudyError, select
from ggmstudy.components.models.generators import generate_table1
from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import get_runtime_dependencies
from helpers import (
    ROOT,
    assert_no_traceback,
    draw_gaussian_data,
    make_config,
    needs_r,
    run_command,
    run_study,
    simulate_study,
    snapshot_files,
    write_config,
    write_plugin,
)

pytestmark = [pytest.mark.usefixtures("study_directory"), pytest.mark.slow]

T_TEST_SOURCE = """
r <- -cov2cor(solve(cov(data))); df <- nrow(data) - ncol(data); diag(r) <- 0
p <- 2 * pt(-abs(r) * sqrt(df / (1 - r^2)), df)
"""


def write_r_plugin(body, preamble="", section="procedures", **definition):
    """Save mine.R with a function `f`, and return the config section that defines it."""
    source = f"{preamble}\nf <- function(data, ...) {{\n{body}\n}}\n"
    return write_plugin(source, section, "mine", "mine.R", **definition)


def install_r_package(version):
    """Install a package named tiny into the directory lib."""
    Path("lib").mkdir(exist_ok=True)
    Path("tiny/R").mkdir(parents=True, exist_ok=True)
    Path("tiny/DESCRIPTION").write_text(f"Package: tiny\nVersion: {version}\n")
    Path("tiny/NAMESPACE").write_text("export(threshold)\n")
    Path("tiny/R/a.R").write_text("threshold <- 0.3\n")
    subprocess.run(["R", "CMD", "INSTALL", "-l", "lib", "tiny"], check=True, capture_output=True)


@needs_r
def test_qgraph_agrees_with_ebic_glasso_on_the_same_samples(study_directory):
    config = make_config(
        100,
        model={"kind": "g_wishart", "p": 10, "q": 0.3, "df": 13, "matrices": "each"},
        n=500,
        procedures=["ebic_glasso", "qgraph"],
        measures=["total_errors", "weight_mse"],
    )
    entry_point = f"{ROOT}/examples/rival.R:ebic_glasso"
    config["procedures"] = {"name": "qgraph", "use": entry_point, "params": {"gamma": 0.5}}
    differences = simulate_study(config)["differences"].set_index("metric")
    # Both stop iterating at 1e-4, so an edge that is about to enter the path can differ.
    assert differences.se["total_errors"] < 0.05
    assert abs(differences.estimate["total_errors"]) < 0.05
    assert abs(differences.estimate["weight_mse"]) < 1e-5

    data = draw_gaussian_data(generate_table1(), 200)
    write_config(study_directory, config)
    actual = select(data, procedure="ebic_glasso").edges
    expected = select(data, procedure="qgraph").edges
    np.testing.assert_array_equal(actual.selected, expected.selected)
    np.testing.assert_allclose(actual.weight, expected.weight, atol=1e-3)


@needs_r
@pytest.mark.parametrize(
    ("return_value", "section"),
    [
        ("p <= 0.1", "procedures"),
        ("list(p_values = p, scores = abs(r), weights = r)", "procedures"),
        ("Matrix::Matrix(p <= 0.1, sparse = TRUE)", "procedures"),
        ("list(p_values = p)", "tests"),
    ],
)
def test_r_receives_the_same_samples_as_a_built_in(return_value, section):
    procedure = "mine" if section == "procedures" else "mine+simultaneous"
    config = make_config(procedures=["simultaneous", procedure])
    config |= write_r_plugin(f"{T_TEST_SOURCE}print(1)\n{return_value}", section=section)
    differences = simulate_study(config)["differences"]
    assert (differences[["estimate", "se"]] == 0).all(axis=None)


@needs_r
def test_one_r_process_is_seeded_for_each_replicate():
    body = """cat(Sys.getpid(), "\\n", file = "pids", append = TRUE)
    m <- matrix(runif(49) < 0.2, 7)
    m | t(m)"""
    config = make_config(procedures="mine") | write_r_plugin(body)
    first_summary = simulate_study(config)["summary"]
    assert first_summary.se[2] > 0.05
    shutil.rmtree("results")
    pd.testing.assert_frame_equal(simulate_study(config)["summary"], first_summary)
    assert len(set(Path("pids").read_text().split())) == 1


@needs_r
def test_params_arrive_as_r_values_and_strings_are_not_evaluated():
    params = {"a": [1, 2.5], "b c": '"); stop("é\\ 😀', "d": {"e": True, "f": None}, "g": ["x", 1]}
    body = """params <- list(...)
    stopifnot(identical(params$a, c(1, 2.5)), identical(params$d, list(e = TRUE, f = NULL)))
    stopifnot(identical(params$g, list("x", 1)))
    stopifnot(nchar(params$`b c`) == 14, startsWith(params$`b c`, '"'))
    diag(7) > 0"""
    config = make_config(2, procedures="mine") | write_r_plugin(body, params=params)
    assert simulate_study(config)["summary"].set_index("metric").estimate["missed_edges"] == 9


@needs_r
@pytest.mark.parametrize("failure", ["return(NULL)", "return(NA)", 'warning("did not converge")'])
def test_failed_fits_are_counted(failure):
    body = f"{T_TEST_SOURCE}if (p[1, 2] <= 0.1) {failure}\np <= 0.1"
    summary = simulate_study(make_config(200, procedures="mine") | write_r_plugin(body))["summary"]
    edges = simulate_study(make_config(200, procedures="simultaneous", edges=True))["edges"]
    assert set(summary.failed) == {round(200 * edges.estimate[0])}
    assert summary.estimate[0] > 0.5


@needs_r
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('stop("no luck")', r"It raised an error in R: no luck\."),
        ("cor(data)", "It returned a numeric matrix. Return `m != 0`"),
        ("diag(3) > 0", "It returned a logical matrix of 3 by 3"),
        ("upper.tri(diag(7))", "Its matrix `selected` is not symmetric"),
        ("list(graph = diag(7))", "may hold only elements named p_values"),
        ("quit()", "The R process exited before it replied"),
        ("calls <<- calls + 1\nlist(weights = diag(7) + calls)", "mine.R:f is not deterministic"),
        ("}{", "Cannot load mine.R"),
    ],
)
def test_r_failure_is_reported_with_its_cause(body, message):
    config = make_config(procedures="mine") | write_r_plugin(body, preamble="calls <- 0")
    with pytest.raises(StudyError, match=f"(?s)Procedure mine failed.*{message}"):
        simulate_study(config)


@needs_r
def test_files_that_r_reads_are_dependencies():
    Path("helper.R").write_text("scale <- 1\n")
    Path("shift.txt").write_text("0.3\n")
    body = 'abs(cor(data)) > scale * scan(paste0("shift", ".txt"), quiet = TRUE)'
    simulate_study(make_config(2, procedures="mine") | write_r_plugin(body, 'source("helper.R")'))
    files = get_runtime_dependencies([FunctionSpec("mine.R:f")]).files
    dependencies = RuntimeDependencies(files=files)
    assert list(dependencies.find_changes()) == []
    Path("helper.R").write_text("scale <- 2\n")
    Path("shift.txt").write_text("0.1\n")
    assert sorted(dependencies.find_changes()) == ["helper.R", "shift.txt"]


@needs_r
def test_upgrading_a_dynamically_loaded_package_reruns_its_shard(study_directory):
    def count_rerun_shards():
        before = snapshot_files(study_directory)
        run_study(study_directory, "tables", env={"R_LIBS": str(study_directory / "lib")})
        return len(snapshot_files(study_directory) - before)

    install_r_package("1.0")
    plugin = write_r_plugin(
        "abs(cor(data)) > package$threshold", 'package <- loadNamespace(paste0("ti", "ny"))'
    )
    write_config(study_directory, make_config(20, procedures=["holm", "mine"]) | plugin)
    assert count_rerun_shards() == 2
    assert count_rerun_shards() == 0
    libraries = json.loads(Path("results/provenance.json").read_text())["libraries"]
    assert libraries["R:tiny"] == "1.0"
    assert libraries["R"][0].isdigit()
    install_r_package("1.1")
    assert count_rerun_shards() == 1


@needs_r
def test_r_example_passes_check(study_directory):
    run_command(study_directory, "ggmstudy", "init", ".")
    output = run_command(study_directory, "ggmstudy", "check", "rival").stdout
    assert "returns a boolean that does not depend on α and a weight" in output


def test_r_is_required_only_by_a_study_that_uses_it(study_directory):
    for program in filter(shutil.which, ["bash", "git", "which"]):  # Snakemake looks for these
        (study_directory / program).symlink_to(shutil.which(program))
    path_without_r = {"PATH": str(study_directory)}
    plugin = write_r_plugin("diag(7) > 0")
    write_config(study_directory, make_config() | plugin)
    run_study(study_directory, "tables", env=path_without_r)

    write_config(study_directory, make_config(procedures="mine") | plugin)
    output = run_study(study_directory, "tables", env=path_without_r, expect_success=False).stdout
    assert "Rscript is not on the PATH" in output
    assert_no_traceback(output)
