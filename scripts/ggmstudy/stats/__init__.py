"""Statistical kernels: functions of arrays that use no files, processes or global state.

Throughout, `n` is the number of observations and `p` the number of variables. An axis of length
`pair_count` holds the p (p - 1) / 2 pairs of variables in `numpy.triu_indices(p, 1)` order.

A shard's cache key covers every module that its code imports, lazily or not. The modules that the
t test, Holm's procedure and the Gaussian sampler import must therefore not import Numba.
"""
