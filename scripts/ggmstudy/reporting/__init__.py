"""Turn the saved result tables into the report's tables, figures and HTML page."""
