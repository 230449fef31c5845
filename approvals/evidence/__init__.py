"""What a reviewer is shown about a call. `card` gathers it, from these modules:

    layout       arguments and records as fields, with amounts and dates in `glosses` and `clock`
    background   what the run had said, read and done, with the `records` that the call names
    provenance   where in the run each argument can be found
    oddities     what stands out beside the tool's other calls
    passages     the paragraphs of the prompt that bear on the tool

`standing` puts where the call stands into one sentence. Nothing here decides anything.
"""
