import pytest

from ggmstudy.plugins.code_digest import remove_r_comments


def test_r_comments_and_blank_lines_are_removed():
    source = "# it's\r\n\nf <- function(x) {  # one\n  # two\n\n  x\n} # end"
    assert remove_r_comments(source) == "f <- function(x) {\n  x\n}"


@pytest.mark.parametrize(
    "source",
    [
        'x <- "a # b"',
        "x <- 'a \\' # b'",
        "`a # b` <- 1",
        "a %#% b",
        'r"-(a )" # b)-"',
        '"a\n\n # b"',
    ],
)
def test_hash_inside_an_r_token_is_kept(source):
    assert remove_r_comments(f"{source} # comment") == source
