"""From other people's files and spans to `Recording`s. Shapes are recognised, not producers.

records      a file → the JSON values in it
wrappers     a value → the conversations in it
spans        a value → the spans in it; `operations` reads one, and `trace` joins them
transcript   entries → steps and calls
"""
