"""Job records, and the index that traces each result to its settings, code and seeds."""
