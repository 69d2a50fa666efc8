"""From a config to result tables: plan, sample, fit, evaluate and aggregate."""
