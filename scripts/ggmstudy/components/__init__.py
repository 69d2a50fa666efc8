"""Models, distributions, edge tests, procedures and measures, and their registry."""
