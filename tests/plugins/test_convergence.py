import pytest

from ggmstudy.plugins.convergence import is_convergence_failure
from helpers import make_config, needs_r, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")

REPLICATE_COUNT = 4


def count_failed_fits(plugin):
    summary = simulate_study(make_config(REPLICATE_COUNT, procedures="mine") | plugin)["summary"]
    [failed_count] = set(summary.failed)
    return failed_count


@pytest.mark.parametrize(
    ("message", "is_failure"),
    [
        ("glm.fit: algorithm did not converge", True),
        ("Model failed to converge with max|grad| = 0.1", True),
        ("The solver hasn't yet converged", True),
        ("no convergence after 10 iterations", True),
        ("Convergence for 5th lambda value not reached", True),
        ("convergence failure: false convergence (8)", True),
        ("possible non-convergence", True),
        ("converged after 3 steps", False),
        ("Convergence was reached. The matrix is not sparse", False),
        ("No edges were selected; converged", False),
    ],
)
def test_only_negated_convergence_is_a_failure(message, is_failure):
    assert is_convergence_failure("UserWarning", message) == is_failure


@pytest.mark.parametrize(
    "language", ["Python", pytest.param("R", marks=[needs_r, pytest.mark.slow])]
)
@pytest.mark.parametrize(
    ("class_name", "message", "is_failure"),
    [
        ("Other", "did not converge", True),
        ("Other", "converged after 3 steps", False),
        ("ConvergenceWarning", "Grenze erreicht", True),
    ],
)
def test_both_languages_follow_one_rule(language, class_name, message, is_failure):
    if language == "R":
        warning = f'warning(warningCondition("{message}", class = "{class_name}"))'
        plugin = write_plugin(f"f <- function(data) {{ {warning}; diag(7) > 0 }}", file="mine.R")
    else:
        plugin = write_plugin(f"""
            class {class_name}(UserWarning): pass
            def f(sample):
                warnings.warn("{message}", {class_name})
                return sample.p_values
        """)
    assert count_failed_fits(plugin) == (REPLICATE_COUNT if is_failure else 0)


@needs_r
@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "de", "ja"])
def test_r_failures_do_not_depend_on_the_language(monkeypatch, language):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("LANGUAGE", language)
    source = """f <- function(data) {
      glm(data[, 1] > 0 ~ data[, 2], family = binomial, control = list(maxit = 1))
      diag(7) > 0
    }"""
    assert count_failed_fits(write_plugin(source, file="mine.R")) == REPLICATE_COUNT
