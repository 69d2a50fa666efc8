"""Measures: `f(fit, truth, **params)` returns one number for each replicate, or NaN."""
