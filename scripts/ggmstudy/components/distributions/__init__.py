"""Distributions: `f(concentration, n, rng, **params)` returns one data set of shape (n, p).

The built-in distributions are written in batch form, `f(concentration, n, size, rngs, **params)`.
It takes a (p, p) true concentration matrix and two generators, and returns `size` data sets as an
array of shape (size, n, p). `make_distribution` derives the form for one data set from it.
Those that transform Gaussian data draw them with their last argument, `draw_input`. A composition
passes another distribution there.
"""
