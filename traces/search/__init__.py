"""Finding runs by their words and by filters.

What matches is decided in Python, by `needles`, so it is the same on every database. The `index`
only narrows the candidates, and a run that it does not hold yet is always one of them.
"""
