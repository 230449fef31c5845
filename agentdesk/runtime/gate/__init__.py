"""The one path from a proposed call to its result. A call meets these modules in order:

    vetting      checks the tool's name and the arguments, and takes the preview
    judgement    puts the call before the rules, with the `recent` calls of other runs
    admission    records the call, and refuses it, holds it for people, or clears it
    execution    takes a cleared call through the next two, and runs its tool between them
    claim        looks once more, and commits the call as running
    conclusion   records how the attempt ended
    recovery     follows a failure with a retry, a fallback or a request for help

Vetting and tools reach outside, so they hold no lock. An error before the claim refuses the call.
Recorded and dry replays run no tool, and take `rehearsal` instead.
"""
