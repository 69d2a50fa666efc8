"""Models: `f(p, rng, **params)` returns one true concentration matrix of shape (p, p)."""
