"""`ggmstudy check`: test one component in seconds, outside a study."""
