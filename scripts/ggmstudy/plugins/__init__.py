"""Load, call and fingerprint a component's function, whether built in, in Python or in R.

`loader` is the entry point for calls. Two mechanisms decide when a result is stale: `fingerprint`
reads the code before it runs, and `tracker` records what it then uses, from the events of `hooks`.
"""

import sys

from ggmstudy.plugins.import_path import protect_libraries

# A Snakefile imports this package before the libraries that a plug-in's name could shadow.
if "snakemake.workflow" in sys.modules:
    protect_libraries()
