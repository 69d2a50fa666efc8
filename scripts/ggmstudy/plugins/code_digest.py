"""Digest a user's Python or R source so that its comments and blank lines do not count."""

import ast
import hashlib
import re
from contextlib import suppress
from functools import lru_cache

CODE_SUFFIXES = (".py", ".R", ".r")
_R_TOKEN = re.compile(
    r"""
    (?P<literal>
        (?<![\w.]) [rR] (?P<quote>["']) (?P<dashes>-*)
            (?: \(.*?\) (?P=dashes)(?P=quote)
              | \[.*?\] (?P=dashes)(?P=quote)
              | \{.*?\} (?P=dashes)(?P=quote) )
      | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `(?:\\.|[^`\\])*` | %[^%\n]*%
    )
    | (?<![ \t]) (?: [ \t]*+ (?:\#[^\n]*+)? \r?\n )++
    """,
    re.VERBOSE | re.DOTALL,
)


@lru_cache(maxsize=256)
def compute_code_digest(source: bytes, is_r: bool) -> str:
    """Return a digest of `source`. Python that does not parse is digested as it is."""
    if is_r:
        source = remove_r_comments(source.decode("latin-1")).encode("latin-1")
    else:
        with suppress(SyntaxError, ValueError):
            source = ast.dump(ast.parse(source)).encode()
    return hashlib.sha256(source).hexdigest()


def remove_r_comments(source: str) -> str:
    """Return R code without its comments, blank lines and trailing spaces."""
    return _R_TOKEN.sub(lambda match: match["literal"] or "\n", f"\n{source}\n").strip("\n")
