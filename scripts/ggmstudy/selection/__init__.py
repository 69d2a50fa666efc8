"""The `select` and `plan` commands, which apply the study's procedures to a user's data."""
