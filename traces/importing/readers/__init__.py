"""From other people's files and spans to `Recording`s.

records        a file → the JSON values in it
wrappers       a value → the runs in it
table          the readers of tools' own logs and exports, each of which says what it knows
conversations  messages → a run; its `DIALECTS` are the readers of frameworks' messages
spans          a value → the spans in it; `operations` reads one, and `trace` joins them
transcript     entries → steps and calls
"""
