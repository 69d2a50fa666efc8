import pytest

from helpers import assert_no_traceback, run_command


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["plan", "--p", 5], "--rho"), (["check", "hubb"], "Did you mean 'hub'")],
)
def test_usage_error_is_printed_without_traceback(study_directory, arguments, message):
    output = run_command(study_directory, "ggmstudy", *arguments, expect_success=False).stdout
    assert message in output
    assert_no_traceback(output)
