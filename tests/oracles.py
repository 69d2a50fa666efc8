"""Reference implementations from other libraries, which several test modules use."""

from unittest.mock import patch

from statsmodels.stats.multitest import multipletests


def select_with_statsmodels(p_values, method, alpha):
    """Return True for the hypotheses that statsmodels rejects at `alpha`."""
    is_rejected, *_ = _run_multipletests(p_values, method, alpha)
    return is_rejected


def adjust_with_statsmodels(p_values, method):
    """Return statsmodels' adjusted p-values."""
    _, adjusted, *_ = _run_multipletests(p_values, method, alpha=0.05)
    return adjusted


def _run_multipletests(p_values, method, alpha):
    # Its Holm method runs a full garbage collection on each call, which would add up to minutes.
    with patch("gc.collect", lambda: 0):
        return multipletests(p_values, alpha, method)
