"""The report's sections: each is a builder function and a `SectionSpec` that declares it.

The prose of a module's sections is in the template that the declaration names, under
report/chapters/. Planning imports these modules for their declarations, so they import everything
that needs pandas lazily and do not use it at module level.
"""
