"""The config file: its schema, its limits and the components that it defines."""
