"""Edge tests: `f(sample, **params)` returns an unadjusted p-value for every pair of variables."""
