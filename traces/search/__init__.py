"""Finding runs by their words and by filters.

What matches is decided in Python, by `needles`, so it is the same on every database. The `index`
only narrows the candidates, and a run that it does not hold yet is always one of them.

query              the search box's text → needles and conditions
words, needles     what counts as a word in a run, and what matches one of a query
index, bitmaps     the stored terms, and the sets of passages that have them
narrowing          which runs could match, and in which of their steps
reading, snippets  the texts of those steps, and the part of one that is shown
finder             all of that together, a page at a time
"""
