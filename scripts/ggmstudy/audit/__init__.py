"""The commands that inspect a finished study: `trace`, `verify`, `replay` and `clean`."""
