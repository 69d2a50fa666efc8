"""Just-in-time compilation with Numba.

Compiled functions that call each other must be defined in one file, because Numba's cache does not
detect edits to any other file.
"""

from collections.abc import Callable
from typing import Any

import numba


def compile_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on its first call, and cache the machine code on disk if possible."""
    # While a plug-in runs, CACHE_DIR is a temporary directory. The built-in kernels use Numba's
    # default location, so that their cache outlives the process.
    config: Any = numba.config
    previous_cache_directory = config.CACHE_DIR
    config.CACHE_DIR = ""
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # Neither the installation nor the home directory is writable.
        return numba.njit(function, nogil=True, error_model="numpy")
    finally:
        config.CACHE_DIR = previous_cache_directory
