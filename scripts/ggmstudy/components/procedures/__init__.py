"""Procedures: `f(sample, **params)` selects, ranks or estimates the edges of each replicate."""
