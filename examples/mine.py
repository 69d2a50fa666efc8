"""An example procedure in Python. Test it with `ggmstudy check mine`."""

import numpy as np


def adjust(sample, strength):
    """Apply Bonferroni's adjustment, made `strength` times as strict.

    `sample.p_values` and the adjusted p-values both have the shape (replicates, pairs).
    """
    pair_count = sample.p_values.shape[1]
    return np.minimum(sample.p_values * pair_count * strength, 1)
