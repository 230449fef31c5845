"""Every change to a run or a call.

transitions   the table of which verb leads from which status to which
calls, runs   the verbs; each writes the row, its step and its audit record together
work          the transaction in which verbs are applied to one run
"""
