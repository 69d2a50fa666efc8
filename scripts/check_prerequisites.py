"""Stop `make` with a plain message if this Python cannot install the dependencies.

It must run on the older interpreters that it rejects.
"""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

MIN_PYTHON_VERSION = (3, 15)
COMPILER_REASON = "pip must compile `immutables`, a dependency of Snakemake that has no wheel"


def check_prerequisites() -> None:
    if sys.version_info < MIN_PYTHON_VERSION:
        sys.exit("Error: ggmstudy requires Python 3.15 or later. Run: make PYTHON=python3.15")
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    if shutil.which(compiler) is None:
        sys.exit(
            f"Error: The C compiler {compiler!r} was not found, and {COMPILER_REASON}. Install it "
            "(Debian: apt-get install gcc; macOS: xcode-select --install), or set CC to another."
        )
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        sys.exit(
            f"Error: The header Python.h was not found, and {COMPILER_REASON}. Install the "
            "development package of this Python, such as python3.15-dev."
        )


if __name__ == "__main__":
    check_prerequisites()
